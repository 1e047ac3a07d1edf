"""The attacker's move against the signal checks: back towards what the witnesses imply."""

import numpy as np

from iceman_edge.attacker.moves import draw
from iceman_edge.checks.check import State, Tables
from iceman_edge.checks.signals import following as f
from iceman_edge.jit import inner, wide


@inner
def into_band(tables: Tables, state: State, index: int, ranges: tuple, payload: np.ndarray) -> None:
    """Move each signal of a message into its band, as far as the bytes' `ranges` allow."""
    message = tables.messages[index]
    for row in range(message.first_signal, message.first_signal + message.signals):
        signal, past = tables.signals[row], state.signals[row]
        applies = f.open_relation(tables, state, signal)
        if applies < 0 or not f.is_carried(message, signal, payload):
            continue
        relation, reading = tables.relations[applies], f.read(signal, ranges[2])
        implied = past.implied >> 8 if past.followed else f.predict(tables, state, relation)
        room, said = draw(0, relation.band), f.compared(signal, relation, reading)
        step = min(max(said, implied - room), implied + room) - said
        reading += -step if relation.magnitude and reading < signal.zero else step
        changed = ((reading - signal.bias) ^ (f.read(signal, payload) - signal.bias)) & signal.mask
        for place, b in enumerate((signal.low_byte, signal.middle_byte, signal.high_byte)):
            value = wide(payload[b]) ^ (changed << signal.shift >> 8 * place & 0xFF)
            payload[b] = min(max(value, wide(ranges[0][b])), wide(ranges[1][b]))
