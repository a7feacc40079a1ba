import pytest

pytest.register_assert_rewrite("hub_fixtures")

from fixtures import hub_model, shared, tandem  # noqa: E402
from hub_fixtures import hub, user  # noqa: E402

__all__ = ["hub", "hub_model", "shared", "tandem", "user"]
