"""The ports' code that talks to controllers, with stand-ins for them."""

from iceman_edge.codegen.render import generate
from tests.firmware import parts
from tests.firmware.parts import run

SJA1000 = """
#include <stdio.h>
#include "sja1000.c"
int main(void) {
    uint8_t registers[32] = {0};
    sja1000_init(registers);
    printf("%02X %02X %02X", registers[0], registers[8], registers[31]);
}
"""
DAEMON = """
#define main daemon_main
#include "main.c"
#undef main
int main(void) {
    int ends[2];
    bus_t bus = {.name = "car"};
    const struct can_frame errors[] = {
        {.can_id = CAN_ERR_FLAG | CAN_ERR_CRTL, .data = {0, CAN_ERR_CRTL_RX_WARNING}},
        {.can_id = CAN_ERR_FLAG | CAN_ERR_CRTL, .data = {0, CAN_ERR_CRTL_RX_OVERFLOW}},
        {.can_id = CAN_ERR_FLAG | CAN_ERR_BUSOFF},
    };
    stderr = stdout;
    iceman_init(&detector, NULL, NULL);
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    for (int e = 0; e < 3; ++e) {
        send(ends[0], &errors[e], sizeof errors[e], 0);
        receive(ends[1], &bus);
    }
}
"""


def output(folder, port, program, *sources):
    generate(parts.frame_detector(), folder, port)
    (folder / "test.c").write_text(program)
    run("cc", "-o", folder / "test", *(folder / name for name in ("test.c", *sources)))
    return run(folder / "test")


def test_the_sja1000_listens_through_a_transceiver(tmp_path):
    # Listen-only; normal push-pull outputs; PeliCAN with the comparator bypassed.
    assert output(tmp_path, "riscv", SJA1000) == "02 DA C0"


def test_the_daemon_tells_an_overrun_from_a_warning(tmp_path):
    said = output(tmp_path, "socketcan", DAEMON, "iceman.c", "report.c")
    assert said == "car: the controller dropped frames\ncar: bus-off\n"
