"""The path between users' arrays and the bindings, tried with a plain copy."""

import gc
import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import voxnear
from voxnear import _core
from voxnear._arrays.call import Call, Source


def copy_on(array, device=None, stream=None):
    with Call.build(array, device, stream) as call:
        return call.result(_core.copy_of(call.array(array, "x"), call.device, call.stream))


def device_array(array, device):
    with Call.build(array, device, None) as call:
        return call.view(_core.copy_of(call.array(array, "x"), call.device, call.stream))


def test_devices_start_with_the_cpu():
    assert voxnear.devices()[0] == "cpu"
    assert all(voxnear.describe(name) for name in voxnear.devices())


def test_an_absent_or_misspelt_device_says_why():
    with pytest.raises(voxnear.DeviceError, match=r"cuda:99 is not usable: \w+"):
        voxnear.describe("cuda:99")
    with pytest.raises(ValueError, match="'cpu', 'cuda:N' or 'sycl:N', but is 'gpu'"):
        voxnear.describe("gpu")
    with pytest.raises(TypeError, match="device must be a name"):
        voxnear.describe(0)


def test_cuda_without_a_number_is_the_current_device(monkeypatch):
    current = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 77)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=current))
    with pytest.raises(voxnear.DeviceError, match="cuda:77 is not usable"):
        voxnear.describe("cuda")
    current.current_device = lambda: 78
    with pytest.raises(voxnear.DeviceError, match="cuda:78 is not usable"):
        voxnear.HashSet(device="cuda")


def test_the_thread_bound_can_be_set_and_reset():
    cores = voxnear.get_num_threads()
    voxnear.set_num_threads(1)
    assert voxnear.get_num_threads() == 1
    voxnear.set_num_threads(0)
    assert voxnear.get_num_threads() == cores
    with pytest.raises(ValueError, match="but is -1"):
        voxnear.set_num_threads(-1)


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a,
        lambda a: a[:, :3],
        lambda a: a[::-1],
        lambda a: a[:0],
        np.asfortranarray,
        lambda a: a.astype(">f4"),
        lambda a: a > 5,
        lambda a: np.broadcast_to(a[0], (3, 4)),
        lambda a: np.frombuffer(b"x" + a.tobytes(), a.dtype, offset=1),
    ],
)
def test_numpy_of_any_layout_comes_back_as_numpy(device, change):
    array = change(np.arange(24.0).reshape(6, 4))
    result = copy_on(array, device)
    assert isinstance(result, np.ndarray)
    np.testing.assert_array_equal(result, array)


@pytest.mark.parametrize("bad", [np.array(["a"]), np.zeros(2, complex), {"a": 1}])
def test_other_element_types_are_refused_by_name(bad):
    with pytest.raises(TypeError, match="x must be an array of bools, integers or reals"):
        copy_on(bad)


@pytest.mark.parametrize("in_order", [True, False])
def test_a_device_array_passes_between_streams(device, in_order):
    array = device_array(np.arange(100_000), device)
    result = copy_on(array, stream=voxnear.Stream(device, in_order=in_order))
    assert isinstance(result, np.ndarray if device == "cpu" else voxnear.DeviceArray)
    np.testing.assert_array_equal(np.asarray(result), np.arange(100_000))


def test_a_stream_of_another_device_is_refused(sycl):
    with pytest.raises(ValueError, match="stream is on sycl:0, but the call runs on cpu"):
        copy_on(np.zeros(3), "cpu", voxnear.Stream(sycl))


def test_a_source_pickles(torch):
    source = Source.of(torch.zeros(1))
    assert pickle.loads(pickle.dumps(source)) == source


def test_tensors_come_in_without_a_copy_and_go_out_as_tensors(torch, torch_device):
    tensor = torch.rand(50, 4, device=torch_device, requires_grad=True)
    with Call.build(tensor, None, None) as call:
        assert call.array(tensor, "x").address == tensor.data_ptr()
    for view in (tensor, tensor[:, :3], tensor.T, tensor[:0], tensor.to(torch.bfloat16)):
        result = copy_on(view)
        assert result.device == tensor.device
        assert torch.equal(result, view)


def test_a_tensor_answers_in_its_own_memory_wherever_the_call_runs(torch, torch_device, device):
    tensor = torch.rand(1000, device=torch_device)
    result = copy_on(tensor, device)
    assert result.device == tensor.device
    assert torch.equal(result, tensor)


def test_torch_memory_serves_as_a_resource(torch):
    stream = _core.with_torch_memory(_core.Stream.of(_core.Device.parse("cpu")))
    with torch.profiler.profile(profile_memory=True) as profile:
        copy = _core.copy_of(np.ones(12345, np.uint8), stream.device, stream)
    assert copy.numpy().sum() == 12345
    assert any(event.cpu_memory_usage == 12345 for event in profile.events())


@pytest.mark.parametrize("shape", [(5, 1, 3), (0, 3), ()])
@pytest.mark.parametrize("dtype", ["bool", "int32", "bfloat16", "float64"])
def test_a_result_in_torchs_memory_becomes_a_tensor_like_any_other(torch, shape, dtype):
    stream = _core.with_torch_memory(_core.Stream.of(_core.Device.parse("cpu")))
    given = (torch.rand(shape) * 9).to(getattr(torch, dtype))
    with torch.profiler.profile(profile_memory=True) as profile:
        with Call.build(given, None, None) as call:
            copy = _core.copy_of(call.array(given, "x"), stream.device, stream)
        tensor = _core.tensor_of(copy)
        assert tensor.data_ptr() == copy.address
        del copy
        assert (tensor.dtype, tensor.stride()) == (given.dtype, given.stride())
        assert tensor.tolist() == given.tolist()
        assert tensor.untyped_storage().resizable()
        assert not tensor._is_view()
        del tensor
    assert sum(event.self_cpu_memory_usage for event in profile.events()) == 0


def test_a_gpu_out_of_memory_is_pytorchs_error_too(torch, cuda):
    index = voxnear.NeighborIndex(torch.rand(1000, 3, device=cuda))
    with pytest.raises(torch.cuda.OutOfMemoryError, match="out of memory on cuda:0") as caught:
        index.knn(None, 10**9)
    assert isinstance(caught.value, MemoryError)
    assert index.knn(None, 1).distances.max() == 0


def test_a_tensor_of_cupys_memory_is_taken_under_the_asynchronous_allocator(torch, cuda):
    pytest.importorskip("cupy")
    script = """
import cupy, torch, voxnear
points = torch.from_dlpack(cupy.arange(300, dtype="float32").reshape(100, 3))
with torch.cuda.stream(torch.cuda.Stream()):
    torch.cuda.synchronize()
    assert voxnear.NeighborIndex(points).knn(points, 1).indices.ravel().tolist() == [*range(100)]
"""
    environment = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_cuda_results_come_from_torchs_allocator(torch, cuda):
    tensor = torch.zeros(1 << 20, device=cuda)
    gc.collect()
    before = torch.cuda.memory_allocated()
    result = copy_on(tensor)
    assert torch.cuda.memory_allocated() == before + (4 << 20)
    del result
    assert torch.cuda.memory_allocated() == before


def test_a_side_stream_sees_its_slow_producer(torch, cuda):
    side = torch.cuda.Stream()
    tensor = torch.zeros(1 << 20, device=cuda)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        tensor.fill_(7)
        implicit = copy_on(tensor)
        on_our_stream = copy_on(tensor, stream=voxnear.Stream(cuda))
    explicit = copy_on(tensor, stream=side)
    assert not side.query(), "a call waited for the device"
    torch.cuda.synchronize()
    assert all(bool((result == 7).all()) for result in (implicit, explicit, on_our_stream))


def test_cupy_in_and_out(cuda):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.arange(400_000, dtype=cupy.float32).reshape(-1, 4)
        for view in (array, array[:, :3], array[:0]):
            result = copy_on(view)
            assert isinstance(result, cupy.ndarray)
            assert cupy.array_equal(result, view)


def test_a_sycl_queue_is_handed_over_as_pytorch_does(sycl):
    owner = voxnear.Stream(sycl, in_order=False)
    foreign = SimpleNamespace(sycl_queue=owner.handle)  # all that we read of a torch.xpu.Stream
    with Call.build(np.zeros(1), sycl, foreign) as call:
        assert call.stream.device.name == sycl
    np.testing.assert_array_equal(copy_on(np.arange(9), sycl, foreign), np.arange(9))


def test_dlpack_copies_to_the_cpu_when_asked(device):
    rows = voxnear.GridBatch.from_coords([[1, 2, 3]], device=device).coords()
    table = voxnear.HashSet(key_dim=3, capacity=1, device=device)
    table.insert(rows)
    assert np.from_dlpack(table.keys, device="cpu").tolist() == [[1, 2, 3]]
    if device != "cpu":
        with pytest.raises(BufferError, match="without a copy"):
            np.from_dlpack(table.keys, device="cpu", copy=False)


def test_a_device_array_written_on_another_stream_is_read_after_that(device):
    if device == "cpu":
        pytest.skip("the CPU has no streams")
    points = np.random.default_rng(0).random((3000, 3), dtype=np.float32)
    index = voxnear.NeighborIndex(points, device=device, method="brute")
    queries = device_array(points, device)
    out = device_array(np.zeros(len(points), np.int64), device)
    index.count(queries, 2.0, out=out, stream=voxnear.Stream(device))
    assert set(np.asarray(out)) == {len(points)}


def test_a_tensor_that_only_wraps_others_is_refused(torch):
    wrapper = torch.Tensor._make_wrapper_subclass(
        type("Wrapper", (torch.Tensor,), {"__torch_dispatch__": classmethod(lambda *_: None)}),
        (4, 3),
    )
    with pytest.raises(TypeError, match="x must hold its own data, but is a Wrapper"):
        copy_on(wrapper)


def test_a_cuda_result_of_a_cpu_object_belongs_to_the_current_stream(torch, cuda):
    index = voxnear.NeighborIndex(np.arange(3000.0).reshape(-1, 3))
    with torch.cuda.stream(torch.cuda.Stream()):
        queries = torch.arange(3000.0, dtype=torch.float64, device=cuda).reshape(-1, 3)
        before = torch.cuda.memory_allocated()
        counts = index.count(queries, 1.0)
        assert torch.cuda.memory_allocated() >= before + counts.nbytes
        assert counts.tolist() == [1] * 1000


def test_a_result_may_be_dropped_while_another_stream_reads_it(torch, cuda):
    grid = voxnear.GridBatch.from_coords(torch.randint(99, (50_000, 3), device=cuda))
    rows = grid.lookup(grid.coords())
    coords = grid.coords()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        grid.lookup(coords)  # its first allocation may wait for the device
        torch.cuda._sleep(300_000_000)
        found = grid.lookup(coords)
    del coords
    junk = [torch.full((len(rows), 3), -1, dtype=torch.int32, device=cuda) for _ in range(8)]
    torch.cuda.synchronize()
    assert torch.equal(found, rows)
    del junk
