"""Runs on a node: doubles 0..299 on every GPU, and prints a word for each. PTX comes on stdin."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
N = 300


def call(name, *arguments):
    status, text = getattr(cuda, name)(*arguments), c_char_p()
    if status:
        cuda.cuGetErrorName(status, byref(text))
        print(text.value.decode()[len("CUDA_ERROR_") :])
        sys.exit()


ptx, count = sys.stdin.read().encode(), c_int()
call("cuInit", 0)
call("cuDeviceGetCount", byref(count))
for device in range(count.value):
    context, module, kernel, memory = c_void_p(), c_void_p(), c_void_p(), c_uint64()
    words, n = (c_uint32 * N)(*range(N)), c_uint32(N)
    call("cuCtxCreate_v2", byref(context), 0, device)
    call("cuModuleLoadData", byref(module), ptx)
    call("cuModuleGetFunction", byref(kernel), module, b"twice")
    call("cuMemAlloc_v2", byref(memory), c_size_t(4 * N))
    call("cuMemcpyHtoD_v2", memory, words, c_size_t(4 * N))
    arguments = (c_void_p * 2)(ctypes.addressof(memory), ctypes.addressof(n))
    call("cuLaunchKernel", kernel, 3, 1, 1, 128, 1, 1, 0, None, arguments, None)
    call("cuMemcpyDtoH_v2", words, memory, c_size_t(4 * N))
    call("cuCtxDestroy_v2", context)
    print("right" if list(words) == [2 * i for i in range(N)] else "wrong")
