"""Ranges of PCI device ids, written as 1340-1436."""


def in_ranges(device_id: str, ranges: tuple[str, ...]) -> bool:
    return any(span[:4] <= device_id <= span[5:] for span in ranges)
