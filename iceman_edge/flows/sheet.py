"""Finds a flow table in a text, and tells its features from its other columns by name."""

import re
from collections import Counter
from itertools import islice

from iceman_edge.captures.sheet import (
    MAX_TITLE_LINES,
    Sheet,
    is_number,
    plain_name,
    refuse_rows_above,
    split,
)

_KDD_RATES = "serror_rate srv_serror_rate rerror_rate srv_rerror_rate"
_KDD_HOSTS = (
    "count srv_count same_srv_rate diff_srv_rate same_src_port_rate srv_diff_host_rate"
    f" {_KDD_RATES}"
)
NSL_KDD = (
    "duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot"
    " num_failed_logins logged_in num_compromised root_shell su_attempted num_root"
    " num_file_creations num_shells num_access_files num_outbound_cmds is_host_login"
    f" is_guest_login count srv_count {_KDD_RATES} same_srv_rate diff_srv_rate srv_diff_host_rate"
    f" {' '.join(f'dst_host_{name}' for name in _KDD_HOSTS.split())} label difficulty"
).split()
NSL_KDD_ATTACKS = (  # noqa: SIM905 (a list would take a line for each word)
    "apache2 back buffer_overflow ftp_write guess_passwd httptunnel imap ipsweep land loadmodule"
    " mailbomb mscan multihop named neptune nmap perl phf pod portsweep processtable ps rootkit"
    " saint satan sendmail smurf snmpgetattack snmpguess spy sqlattack teardrop udpstorm"
    " warezclient warezmaster worm xlock xsnoop xterm"
).split()
_KDD_FEATURES = NSL_KDD.index("label")

_LABEL = re.compile(
    r"(.*_)?(labels?|(sub)?class|(sub)?category|attack|anomaly|malicious|target|outcome)"
    r"|(label|attack)_.*|y"
)
_BOOKKEEPING = re.compile(
    r"|unnamed_\d+|index|no|row|(flow_|pk_?seq_?)?u?id|difficulty(_.*)?"
    r"|(frame_|start_|end_|[sl])?(time_?(stamp)?|ts|date|date_?time)(_epoch)?"
)


_BYTE = re.compile(r"(0x)?[0-9a-f]{1,2}|", re.IGNORECASE)
_PAYLOAD = re.compile(r"\b[0-9a-f]{2}( [0-9a-f]{2}){3}|\b[0-9a-f]{3,8}#[0-9a-f]{2}", re.IGNORECASE)


def _words(name: str) -> str:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return "_".join(re.findall(r"[^\W_]+", parted.casefold()))


def is_label_name(name: str) -> bool:
    return bool(_LABEL.fullmatch(_words(name)))


def is_bookkeeping_name(name: str) -> bool:
    """Row numbers, times and scores say where a row came from, and would give its label away."""
    return bool(_BOOKKEEPING.fullmatch(_words(name)))


def find_flow_sheet(name: str, lines: list[str]) -> Sheet | None:
    """The table that starts at the first line as full as the usual row."""
    sample = [(at, line) for at, line in enumerate(lines[: 3 * MAX_TITLE_LINES]) if line.strip()]
    # The comma comes last, because it is also a decimal mark.
    for delimiter in "\t;|,":
        rows = [(at, split(line, delimiter)) for at, line in sample]
        widths = Counter(len(cells) for _, cells in rows if any(map(is_number, cells)))
        width = max(widths, key=widths.__getitem__, default=0)
        if width < 2:
            continue
        for at, cells in rows:
            if sum(map(bool, cells)) >= max(2, width * 2 // 3):
                return Sheet(name, lines, at, delimiter, cells)
    return None


def looks_like_flows(sheet: Sheet) -> bool:
    """Other texts have commas and numbers too, and so do captures of an unknown format."""
    rows = [cells for _, cells in islice(sheet.rows(sheet.first + 1), 3 * MAX_TITLE_LINES)]
    width = max(at for at, cell in enumerate(sheet.cells, 1) if cell)
    full = [cells for cells in rows if len(cells) >= width and not any(cells[width + 1 :])]
    byte_columns = sum(
        all(map(_BYTE.fullmatch, column)) and not all(map(is_number, filter(None, column)))
        for column in zip(*full, strict=False)
    )
    payloads = sum(bool(_PAYLOAD.search("|".join(cells))) for cells in rows)
    return 2 * len(full) >= len(rows) >= 2 * payloads and byte_columns < 4


def column_names(sheet: Sheet) -> tuple[list[str], bool]:
    """The names of the columns, and whether the sheet's first line is a header."""
    cells = sheet.cells
    while not cells[-1]:
        cells = cells[:-1]
    counted = len(cells) > 2 and cells[:-1] == [str(at) for at in range(len(cells) - 1)]
    headed = counted or 2 * sum(map(is_number, cells)) < len(cells)
    if not headed:
        refuse_rows_above(sheet)
    if _KDD_FEATURES <= len(cells) <= len(NSL_KDD):
        same = [*map(plain_name, cells[:_KDD_FEATURES])] == [*map(plain_name, NSL_KDD[:-2])]
        words_first = not any(map(is_number, cells[1:4])) and is_number(cells[0])
        if same or (not headed and words_first):
            # Copies name the difficulty column freely: "level", "score", "last_flag".
            pairs = zip(cells, NSL_KDD, strict=False)
            return [
                cell if headed and is_label_name(cell) else name for cell, name in pairs
            ], headed
    if headed:
        return [cell.removeprefix("'") for cell in cells], True
    return [f"column{at + 1}" for at in range(len(cells))], False
