"""Run one small kernel on the first CUDA device, with nothing but the driver's own library.

This is a program of its own, since the library can hang or crash: it imports nothing of ours, and
prints one JSON object. Whether the digest in it is right is for the controller to say.
"""

import ctypes
import hashlib
import json
import resource
import struct
import sys
from typing import Any, Dict

# For starting it where there is no file to start.
CODE = sys._getframe().f_code

ENVIRONMENT = {
    "CUDA_CACHE_DISABLE": "1",
    "CUDA_DISABLE_PTX_JIT": "0",
    # Where no MPS daemon listens: it would start a server for root.
    "CUDA_MPS_PIPE_DIRECTORY": "/nonexistent",
}
# More blocks than any GPU has multiprocessors.
BLOCKS, THREADS = 256, 64
COUNT = BLOCKS * THREADS

# A driver compiles PTX for any GPU that is no older than the target, and sm_30 is the first Kepler.
PTX = b"""
.version 3.2
.target sm_30
.address_size 64

.visible .entry mix(.param .u64 words, .param .u32 count)
{
    .reg .pred %p<2>;
    .reg .b32 %r<10>;
    .reg .b64 %rd<5>;

    ld.param.u64 %rd1, [words];
    ld.param.u32 %r1, [count];
    mov.u32 %r2, %ctaid.x;
    mov.u32 %r3, %ntid.x;
    mov.u32 %r4, %tid.x;
    mad.lo.u32 %r5, %r2, %r3, %r4;
    setp.ge.u32 %p1, %r5, %r1;
    @%p1 bra DONE;

    cvta.to.global.u64 %rd2, %rd1;
    mul.wide.u32 %rd3, %r5, 4;
    add.u64 %rd4, %rd2, %rd3;
    ld.global.u32 %r6, [%rd4];
    mad.lo.u32 %r7, %r6, 1664525, 1013904223;
    xor.b32 %r8, %r7, %r5;
    mad.lo.u32 %r9, %r8, %r7, %r6;
    st.global.u32 [%rd4], %r9;
DONE:
    ret;
}
"""

_INT, _UINT, _SIZE, _POINTER = ctypes.c_int, ctypes.c_uint, ctypes.c_size_t, ctypes.c_void_p
_DEVICE_POINTER = ctypes.c_uint64
# As in cuda.h. Each returns a CUresult.
SIGNATURES: Dict[str, Any] = {
    "cuInit": [_UINT],
    "cuDeviceGet": [_POINTER, _INT],
    "cuDeviceGetPCIBusId": [_POINTER, _INT, _INT],
    "cuDevicePrimaryCtxRetain": [_POINTER, _INT],
    "cuCtxSetCurrent": [_POINTER],
    "cuModuleLoadData": [_POINTER, _POINTER],
    "cuModuleGetFunction": [_POINTER, _POINTER, _POINTER],
    "cuMemAlloc_v2": [_POINTER, _SIZE],
    "cuMemcpyHtoD_v2": [_DEVICE_POINTER, _POINTER, _SIZE],
    "cuLaunchKernel": [_POINTER, *[_UINT] * 7, _POINTER, _POINTER, _POINTER],
    "cuCtxSynchronize": [],
    "cuMemcpyDtoH_v2": [_POINTER, _DEVICE_POINTER, _SIZE],
    "cuGetErrorName": [_INT, _POINTER],
}


class CallFailed(Exception):
    """Its arguments are the call, its result and that result's name."""


def word(index: int) -> int:
    """What the kernel is given."""
    return (index + 1) * 2654435761 % 2**32


def probe() -> Dict[str, Any]:
    try:
        return _compute(ctypes.CDLL("libcuda.so.1"))
    except (OSError, AttributeError) as failure:
        return {"call": "dlopen", "error": str(failure)}
    except CallFailed as failure:
        call, result, name = failure.args
        return {"call": call, "result": result, "error": name}


def _compute(library: ctypes.CDLL) -> Dict[str, Any]:
    for name, signature in SIGNATURES.items():
        getattr(library, name).argtypes = signature

    def call(name: str, *arguments: Any) -> None:
        result = getattr(library, name)(*arguments)
        if result != 0:
            text = ctypes.c_char_p()
            library.cuGetErrorName(result, ctypes.byref(text))
            raise CallFailed(name, result, (text.value or b"").decode("ascii", "replace"))

    device, address = _INT(), ctypes.create_string_buffer(32)
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetPCIBusId", address, len(address), device)

    # The end of the process frees all of these.
    context, module, kernel, memory = _POINTER(), _POINTER(), _POINTER(), _DEVICE_POINTER()
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), PTX)
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"mix")

    given = struct.pack(f"<{COUNT}I", *map(word, range(COUNT)))
    computed, count = ctypes.create_string_buffer(len(given)), _UINT(COUNT)
    call("cuMemAlloc_v2", ctypes.byref(memory), len(given))
    call("cuMemcpyHtoD_v2", memory, given, len(given))
    parameters = (_POINTER * 2)(ctypes.addressof(memory), ctypes.addressof(count))
    call("cuLaunchKernel", kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
    call("cuCtxSynchronize")
    call("cuMemcpyDtoH_v2", computed, memory, len(given))
    return {
        "address": address.value.decode("ascii", "replace"),
        "digest": hashlib.sha256(computed.raw).hexdigest(),
    }


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.stdout.write(json.dumps(probe()) + "\n")
