import pytest

from pleat.config.addresses import dialable, is_loopback, split


@pytest.mark.parametrize("address", ["127.0.0.1:80", "127.8.9.1:0", "[::1]:80", "LocalHost:80"])
def test_loopback(address):
    assert is_loopback(address)


@pytest.mark.parametrize("address", ["0.0.0.0:80", "[::]:80", "0:80", "127.0.0.1.example:80"])
def test_not_loopback(address):
    assert not is_loopback(address)


@pytest.mark.parametrize("address", ["", "80", ":80", "host", "::1:80", "a:65536", "http://a:80"])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(ValueError, match="HOST:PORT"):
        split(address)


def test_a_server_on_every_address_is_dialled_on_loopback():
    listening = ["0.0.0.0:1", "[::]:2", "pleat:3"]
    assert [dialable(each) for each in listening] == ["127.0.0.1:1", "[::1]:2", "pleat:3"]
