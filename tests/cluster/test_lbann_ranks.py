"""LBANN's files under mpirun."""

from prototext import lbann, needs_libraries, write_tables
from runs import as_ranks
from support import notices, weights_bytes


@needs_libraries
def test_two_ranks_give_the_bits_of_two_devices_and_speak_once(main):
    write_tables()
    main(*lbann(), "--devices", 2, "--out", "devices")
    done = as_ranks(2, main)(*lbann(), "--out", "ranks")
    assert weights_bytes("ranks") == weights_bytes("devices")
    assert done.stdout.count(" objective ") == 2 * 3
    assert len(notices(done, "column 0")) == 1
