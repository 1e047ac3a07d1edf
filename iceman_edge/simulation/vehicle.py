"""A simulated vehicle, for the demo and for tests. `vehicle.dbc` describes its bus."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from iceman_edge.checks.checksum.kinds import CRC_TABLES
from iceman_edge.frames import SECOND, Frames

DBC = Path(__file__).with_name("vehicle.dbc")
ENGINE, WHEELS, STEERING, BRAKE, GEARBOX, BATTERY, LIGHTS, DOORS, ODOMETER = (
    0x0A0,
    0x0B4,
    0x0C8,
    0x1A0,
    0x260,
    0x3B0,
    0x420,
    0x4D0,
    0x5A0,
)

_FRAME_TIME = 250  # microseconds that a frame occupies the bus at 500 kbit/s
_START = 1_700_000_000 * SECOND


def _payloads(*fields: tuple[np.ndarray | int, int]) -> np.ndarray:
    """Fields as (value, bytes), little endian, one after another."""
    columns = [
        np.asarray(value).astype(np.int64) >> 8 * byte & 0xFF
        for value, size in fields
        for byte in range(size)
    ]
    return np.column_stack(np.broadcast_arrays(*columns)).astype(np.uint8)


def _with_sum(payloads: np.ndarray) -> np.ndarray:
    return np.column_stack([payloads, payloads.sum(axis=1, dtype=np.uint8)])


def _with_crc(payloads: np.ndarray) -> np.ndarray:
    crc = np.full(len(payloads), 0xFF, np.uint8)
    for column in payloads.T:
        crc = CRC_TABLES[1][crc ^ column].astype(np.uint8)
    return np.column_stack([payloads, ~crc])


def _messages(random: np.random.Generator) -> dict[int, tuple[float, Callable[..., np.ndarray]]]:
    """Per ID, the period in seconds, and the payloads for given times and frame numbers."""
    phases = random.uniform(0, 2 * np.pi, 4)

    def wave(t: np.ndarray, seconds: float, which: int) -> np.ndarray:
        return np.sin(2 * np.pi * t / seconds + phases[which])

    def speed(t: np.ndarray) -> np.ndarray:
        return 45 + 30 * wave(t, 37, 0) + 8 * wave(t, 11, 1)

    def gear(t: np.ndarray) -> np.ndarray:
        return 1 + speed(t) // 20

    def noise(t: np.ndarray, size: float) -> np.ndarray:
        return random.uniform(-size, size, len(t))

    def engine(t: np.ndarray, n: np.ndarray) -> np.ndarray:
        rpm, pedal = 1200 + 25 * speed(t) + noise(t, 4), 60 + 50 * wave(t, 11, 1)
        return _with_sum(_payloads((4 * rpm, 2), (pedal, 1), (130, 1), (0, 2), (n % 16, 1)))

    def wheels(t: np.ndarray, n: np.ndarray) -> np.ndarray:
        return _payloads(*((100 * speed(t) + noise(t, 6), 2) for _ in range(4)))

    def steering(t: np.ndarray, n: np.ndarray) -> np.ndarray:
        angle = 400 * wave(t, 9, 2) + noise(t, 2)
        return _with_crc(_payloads((angle, 2), (7, 1), (n % 15, 1)))

    def brake(t: np.ndarray, n: np.ndarray) -> np.ndarray:
        pressure = np.maximum(-120 * wave(t, 11, 1), 0)
        return _payloads((pressure, 1), (pressure > 0, 1), (0, 1), (n % 4, 1))

    def battery(t: np.ndarray, n: np.ndarray) -> np.ndarray:
        page = n % 3
        return _payloads((page, 1), (np.choose(page, [12600, 880, 25000]) + 20 * wave(t, 23, 3), 2))

    return {
        ENGINE: (0.01, engine),
        WHEELS: (0.01, wheels),
        STEERING: (0.02, steering),
        BRAKE: (0.02, brake),
        GEARBOX: (0.05, lambda t, n: _payloads((gear(t), 1), (3, 1), (0, 2))),
        BATTERY: (0.1, battery),
        LIGHTS: (0.1, lambda t, n: _payloads((1 + 4 * (wave(t, 9, 2) > 0.8), 1), (0, 1))),
        DOORS: (0, lambda t, n: _payloads((16 * (n % 2), 1), (0, 1))),
        ODOMETER: (1, lambda t, n: _payloads((48_211 + t / 80, 4))),
    }


def simulate(seconds: float = 60, seed: int = 0) -> Frames:
    """A clean drive. Each sender's clock drifts and jitters, and frames queue for the bus."""
    random = np.random.default_rng(seed)
    batches = []
    for identifier, (period, encode) in _messages(random).items():
        if period:
            times = np.arange(random.uniform(0, period), seconds, period * random.normal(1, 2e-4))
        else:
            times = np.sort(random.uniform(0, seconds, int(seconds / 2) + 1))
        payloads = encode(times, np.arange(len(times)))
        batch = Frames.zeros(len(times))
        batch.time[:] = _START + SECOND * times + random.uniform(0, 400, len(times))
        batch.id[:], batch.length[:] = identifier, payloads.shape[1]
        batch.data[:, : payloads.shape[1]] = payloads
        batches.append(batch)
    frames = Frames.concatenate(batches)
    frames = frames[np.argsort(frames.time, kind="stable")]
    queue = _FRAME_TIME * np.arange(len(frames))
    return replace(frames, time=np.maximum.accumulate(frames.time - queue) + queue)


def inject(frames: Frames, identifier: int, times: np.ndarray, payloads: np.ndarray) -> Frames:
    """Add an attacker's frames, and label the result. One payload may serve all `times`."""
    attack = replace(Frames.zeros(len(times)), attack=np.ones(len(times), bool))
    attack.time[:], attack.id[:], attack.length[:] = times, identifier, payloads.shape[-1]
    attack.data[:, : payloads.shape[-1]] = payloads
    labels = np.zeros(len(frames), bool) if frames.attack is None else frames.attack
    mixed = Frames.concatenate([replace(frames, attack=labels), attack])
    return mixed[np.argsort(mixed.time, kind="stable")]
