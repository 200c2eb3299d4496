"""scenes.py SCENE [FAULT]: a short use of the driver API, which prints its result."""

import ctypes
import sys
from ctypes import byref, c_float, c_int, c_size_t, c_void_p

PTX = b"""
.version 7.0
.target sm_60
.address_size 64
.extern .shared .align 16 .b8 pool[];

.visible .entry add(.param .u64 to, .param .u64 from, .param .u32 amount) {
  .reg .b32 %r<3>;
  .reg .b64 %rd<3>;
  ld.param.u64 %rd1, [to];
  ld.param.u64 %rd2, [from];
  ld.param.u32 %r1, [amount];
  ld.global.u32 %r2, [%rd2];
  add.s32 %r2, %r2, %r1;
  st.global.u32 [%rd1], %r2;
  ret;
}

.visible .entry bounce(.param .u64 to, .param .u64 offset, .param .u32 value) {
  .reg .b32 %r<3>;
  .reg .b64 %rd<4>;
  ld.param.u64 %rd1, [to];
  ld.param.u64 %rd2, [offset];
  ld.param.u32 %r1, [value];
  mov.u64 %rd3, pool;
  add.s64 %rd3, %rd3, %rd2;
  st.shared.u32 [%rd3], %r1;
  ld.shared.u32 %r2, [%rd3];
  st.global.u32 [%rd1], %r2;
  ret;
}

.visible .entry choose(.param .u64 to, .param .u32 index) {
  .reg .b32 %r<2>;
  .reg .b64 %rd<2>;
  ld.param.u64 %rd1, [to];
  ld.param.u32 %r1, [index];
  table: .branchtargets first, second;
  brx.idx %r1, table;
first:
  st.global.u32 [%rd1], 10;
  ret;
second:
  st.global.u32 [%rd1], 20;
  ret;
}
"""
DRIVER = ctypes.CDLL("libcuda.so.1")
DRIVER.gpusim_host_view.restype = c_void_p
FAULT = "".join(sys.argv[2:])
WORD = c_size_t(4)


def call(name, *arguments):
    if status := getattr(DRIVER, name)(*arguments):
        sys.exit(f"{name} gave {status}")


def create(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


call("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", 0))
MODULE = create("cuModuleLoadData", PTX)
ADD, BOUNCE, CHOOSE = (create("cuModuleGetFunction", MODULE, name) for name in (b"add", b"bounce", b"choose"))
FIRST, SECOND = (create("cuStreamCreate", 1) for _ in range(2))


def peek(address):
    """Device memory as it is, with no wait."""
    return c_int.from_address(DRIVER.gpusim_host_view(address, WORD, None))


def zero():
    address = create("cuMemAlloc_v2", WORD)
    peek(address).value = 0
    return address


def launch(kernel, stream, *arguments, shared=0):
    pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, shared, stream, pointers, None)


def finish(stream):
    if FAULT != "no wait":
        call("cuStreamSynchronize", stream)


def two_streams():
    x, y, event = zero(), zero(), create("cuEventCreate", 0)
    peek(y).value = 1
    launch(ADD, FIRST, x, x, c_int(10))
    call("cuEventRecord", event, FIRST)
    if FAULT != "no event":
        call("cuStreamWaitEvent", SECOND, event, 0)
    launch(ADD, SECOND, y, x, c_int(1))
    finish(SECOND)
    return peek(y).value


def download():
    x, pinned = zero(), create("cuMemAllocHost_v2", WORD)
    launch(ADD, FIRST, x, x, c_int.from_buffer(c_float(1)))
    call("cuMemcpyAsync", pinned, x, WORD, FIRST)
    if FAULT == "early free":
        call("cuMemFree_v2", x)
    finish(FIRST)
    return c_float.from_address(pinned.value).value


def upload():
    x, pinned = zero(), create("cuMemAllocHost_v2", WORD)
    c_int.from_address(pinned.value).value = 7
    call("cuMemcpyAsync", x, pinned, WORD, FIRST)
    launch(ADD, FIRST, x, x, c_int(1))
    if FAULT == "early reuse":
        c_int.from_address(pinned.value).value = 100
    finish(FIRST)
    return peek(x).value


def graph():
    x, amount, captured = zero(), c_int(2), c_void_p()
    call("cuStreamBeginCapture_v2", FIRST, 1)
    launch(ADD, FIRST, x, x, amount)
    if FAULT == "wait inside":
        finish(FIRST)
    if FAULT == "allocation inside":
        zero()
    call("cuStreamEndCapture", FIRST, byref(captured))
    finish(FIRST)  # The capture itself has run nothing.
    replay = create("cuGraphInstantiate_v2", captured, None, None, c_size_t(0))
    amount.value = 1000
    for _ in range(3):
        call("cuGraphLaunch", replay, SECOND)
    finish(SECOND)
    return peek(x).value


def timing():
    x, start, end, ms = zero(), create("cuEventCreate", 0), create("cuEventCreate", 0), c_float()
    call("cuEventRecord", start, FIRST)
    launch(ADD, FIRST, x, x, c_int(1))
    call("cuEventRecord", end, FIRST)
    finish(FIRST)
    call("cuEventElapsedTime", byref(ms), start, end)
    assert ms.value > 0


def dynamic_memory():
    x, size = zero(), 200_000
    if FAULT != "no opt-in":
        call("cuFuncSetAttribute", BOUNCE, 8, size)
    launch(BOUNCE, FIRST, x, c_size_t(size if FAULT == "overrun" else size - 4), c_int(5), shared=size)
    finish(FIRST)
    return peek(x).value


def branch_table():
    x = zero()
    launch(CHOOSE, FIRST, x, c_int(int(FAULT)))
    finish(FIRST)
    return peek(x).value


print(globals()[sys.argv[1]]())
