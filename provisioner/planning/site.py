"""The site's proxy and certificate authorities."""

from provisioner.settings.model import Settings

LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")


def proxy_url(settings: Settings) -> str | None:
    """With the placeholder of its login, if it has one."""
    if settings.proxy and settings.proxy_login:
        return settings.proxy.replace("://", f"://{settings.proxy_login}@", 1)
    return settings.proxy


def proxy_environment(settings: Settings) -> dict[str, str]:
    """Empty without a proxy. On the node, the login is URL-encoded and so can hold `%`."""
    url = proxy_url(settings)
    if url is None:
        return {}
    direct = ",".join(dict.fromkeys((*LOCAL_HOSTS, *settings.no_proxy)))
    return {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": direct}
