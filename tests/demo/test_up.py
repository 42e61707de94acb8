import socket

from demo.up import choose_ports


def test_a_port_that_was_taken_gives_the_same_other_port_on_each_run(tmp_path):
    record = tmp_path / "ports.json"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        usual = {"page": taken.getsockname()[1]}
        first = choose_ports(usual, record)
        assert choose_ports(usual, record) == first != usual
    assert choose_ports(usual, record) == first
