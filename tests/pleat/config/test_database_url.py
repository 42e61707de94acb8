import pytest

from pleat.config.database_url import checked_url, without_password


@pytest.mark.parametrize(
    "url",
    [
        "pleat.db",
        "sqlite://",
        "sqlite:///:memory:",
        "sqlite://pleat.db",
        "mysql://u:horse@db/pleat",
        "postgresql://u:x@horse@db/pleat",
        "postgresql://u:horse/x@db/pleat",
        "postgresql://u:horse#x@db/pleat",
        "postgresql://horse:1?x@db/pleat",
        "postgresql://u:horse",
    ],
)
def test_a_url_that_cannot_work_is_refused_unquoted(url):
    with pytest.raises(ValueError, match="must") as caught:
        checked_url(url)
    assert "horse" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sqlite:////data/pleat.db", "sqlite:////data/pleat.db"),
        ("postgres://u:h%40rse@db:5432/pleat", "postgres://u:***@db:5432/pleat"),
        ("postgresql://db/pleat?password=horse", "postgresql://db/pleat?***"),
        ("postgresql://u@[::1]/pleat", "postgresql://u@[::1]/pleat"),
    ],
)
def test_a_url_is_shown_without_its_password(url, shown):
    assert without_password(checked_url(url)) == shown
