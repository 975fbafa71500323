import inspect

from app.errors import as_problem
from app.store import errors


def test_every_error_of_the_store_has_its_status():
    kinds = [kind for kind in vars(errors).values() if inspect.getmodule(kind) is errors]
    problems = {
        kind.__name__: as_problem(kind("code", "Why.")) for kind in kinds if inspect.isclass(kind)
    }
    assert {name: problem.status for name, problem in problems.items()} == {
        "NotFoundError": 404,
        "ConflictError": 409,
        "InvalidNameError": 422,
        "QueueFullError": 429,
        "DiskFullError": 507,
    }
    assert problems["QueueFullError"].headers == {"Retry-After": "5"}
