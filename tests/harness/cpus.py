"""Which CPU the tests are about, and how to compile for one that is not the host's."""
import os
import platform
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CROSS = ROOT / "build" / "aarch64"
SYSROOT = (CROSS / "sysroot").resolve()

# What a Build is for unless it says otherwise: "" for the host, "i386", or "aarch64", which also
# moves targets and lockwatch into a VM.
CHOSEN_CPU = os.environ.get("LOCKWATCH_CPU", "")
CPU = CHOSEN_CPU or platform.machine()

# What /proc/PID/syscall shows for these functions in the host's programs.
SYSCALLS = {
    "x86_64": dict(read=0, write=1, wait4=61, fcntl=72, flock=73, futex=202, pause=34, sleep=230),
    "aarch64": dict(read=63, write=64, wait4=260, fcntl=25, flock=32, futex=98, pause=73,
                    sleep=115),
}[platform.machine()]


def compiler_for(cpu: str, driver: str) -> list[str]:
    if cpu == "i386":
        # Without gcc-multilib, nothing links to the kernel's headers, which serve both sizes.
        return [driver, "-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"]
    if cpu == "aarch64" and driver == "musl-gcc":
        return ["aarch64-linux-gnu-gcc", f"--sysroot={SYSROOT}", "-mno-outline-atomics",
                f"-specs={SYSROOT}/usr/lib/aarch64-linux-musl/musl-gcc.specs"]
    if cpu == "aarch64" and driver.endswith("rustc"):
        return [driver, "--target=aarch64-unknown-linux-gnu", f"--sysroot={SYSROOT}/usr",
                "-Clinker=aarch64-linux-gnu-gcc"]
    if cpu == "aarch64":
        triple = "aarch64-linux-gnu"
        words = [driver, f"--target={triple}"] if "clang" in driver else [f"{triple}-{driver}"]
        # The toolchain's libc.so comes first, since the sysroot's names files outside itself.
        words.append(f"-L/usr/{triple}/lib")
        for directory in ["include", f"include/{triple}"]:
            words += ["-idirafter", f"{SYSROOT}/usr/{directory}"]
        # LLVM has a libgomp.so that leads to libomp, which gcc must not find.
        llvm = SYSROOT.glob("usr/lib/llvm-*/lib") if "clang" in driver else []
        for library in [SYSROOT / "usr" / "lib" / triple, *llvm]:
            words += [f"-L{library}", f"-Wl,-rpath-link,{library}"]
        return words
    assert not cpu, f"no compiler is known for {cpu}: use i386 or aarch64"
    return [driver]


def binutil(name: str) -> str:
    """The program, such as strip, for the chosen CPU's files."""
    return f"aarch64-linux-gnu-{name}" if CHOSEN_CPU == "aarch64" else name
