"""A QEMU guest for machines whose kernel has no vcan.

It boots Debian's kernel with no network device, mounts this machine's files read-only, and runs
this machine's programs. The kernel and busybox are unpacked under build/, never installed.
"""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build" / "vcan"
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "can-raw", "vcan", "sch_tbf")

# The job comes from the shared folder, so that one initramfs serves every run.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
set -e
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$options,ro,cache=loose" root /host
mount -t 9p -o "$options" work /work
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
stty -F /dev/ttyS1 raw -echo
sh /work/job </dev/ttyS1 >/dev/ttyS1 || true
poweroff -f
"""


def command(job: Sequence[str], work: Path) -> list[str]:
    """The command that runs `job` in a guest, on QEMU's stdin and stdout.

    The guest can write to `work` alone, which has the same path on both sides.
    """
    kernel, initramfs = _image()
    mount = shlex.join(["mount", "-o", "bind", "/work", f"/host{work}"])
    (work / "job").write_text(f"{mount} && chroot /host {shlex.join(job)}\n")
    share = "local,security_model=none,multidevs=remap"
    return [
        "qemu-system-x86_64",
        *("-accel", "tcg", "-cpu", "max", "-m", "2048", "-nodefaults", "-no-reboot"),
        *("-nic", "none", "-display", "none"),
        *("-serial", f"file:{work / 'console.log'}", "-serial", "stdio"),
        *("-kernel", str(kernel), "-initrd", str(initramfs)),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check tsc=reliable"),
        *("-virtfs", f"{share},mount_tag=root,path=/,readonly=on"),
        *("-virtfs", f"{share},mount_tag=work,path={work}"),
    ]


def _image() -> tuple[Path, Path]:
    kernel, initramfs, recipe = BUILD / "vmlinuz", BUILD / "initramfs.cpio", BUILD / "recipe"
    wanted = f"{MODULES}\n{INIT}"
    if not (recipe.exists() and recipe.read_text() == wanted):
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            files = _unpack_packages(Path(scratch))
            shutil.copy(next(files.rglob("vmlinuz*")), kernel)
            initramfs.write_bytes(_initramfs(files, Path(scratch) / "root"))
        recipe.write_text(wanted)
    return kernel, initramfs


def _unpack_packages(folder: Path) -> Path:
    depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
    kernel = re.findall(r"Depends: (linux-image-\S+)", depends)[0]
    subprocess.run(["apt-get", "download", "-qq", kernel, "busybox-static"], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, folder / "files"], check=True)
    return folder / "files"


def _initramfs(files: Path, root: Path) -> bytes:
    for name in ("bin", "dev", "host", "modules", "work"):
        (root / name).mkdir(parents=True)
    shutil.copy(next(files.rglob("bin/busybox")), root / "bin")
    for place, module in enumerate(_modules_in_order(files)):
        (root / "modules" / f"{place:02}.ko").write_bytes(module)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    archive = ["cpio", "--create", "--format=newc", "--quiet"]
    return subprocess.check_output(archive, input=names.encode(), cwd=root)


def _modules_in_order(files: Path) -> list[bytes]:
    """`MODULES`, each after those that it depends on. One that has no file is built in."""
    paths = {path.name.split(".")[0]: path for path in files.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in paths and name not in ordered:
            module = subprocess.check_output(["xzcat", "--force", paths[name]])
            for needed in re.findall(rb"\0depends=([^\0]*)", module)[0].decode().split(","):
                add(needed)
            ordered[name] = module

    for name in MODULES:
        add(name)
    return list(ordered.values())
