import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def figures():
    """Render every figure that a test made, since bad text fails only then."""
    plt.switch_backend("agg")
    yield
    try:
        for number in plt.get_fignums():
            plt.figure(number).canvas.draw()
    finally:
        plt.close("all")
