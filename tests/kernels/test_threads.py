from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from streamclust.kernels.threads import _blas, _set_blas_threads, limiting_blas


def blas_threads():
    return {library["num_threads"] for library in _blas().info()}


@pytest.fixture(autouse=True)
def _three_blas_threads():
    if not (before := _blas().info()):
        pytest.skip("this BLAS has no setting for its threads")
    _set_blas_threads(3)
    yield
    _set_blas_threads(before)


def test_the_caller_s_setting_comes_back_after_an_error():
    @limiting_blas()
    def fail():
        with limiting_blas():
            assert blas_threads() == {1}
        raise KeyError(blas_threads())

    with pytest.raises(KeyError, match=r"\{1\}"):
        fail()
    assert blas_threads() == {3}


def test_the_limit_holds_until_the_last_thread_leaves():
    first, second = limiting_blas(), limiting_blas()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert other.submit(blas_threads).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert other.submit(blas_threads).result() == {3}


def test_a_product_does_not_depend_on_the_caller_s_setting():
    left, right = np.random.default_rng(0).normal(size=(2, 200_000))
    products = set()
    for threads in (1, 2, 3):
        with ThreadpoolController().limit(limits=threads), limiting_blas():
            products.add(left @ right)
    assert len(products) == 1
