"""Lists the libraries that Qt's wheels leave to a Linux system.

bootstrap.py imports this file, so it may use only the standard library.
"""

import ctypes
import shutil
from collections.abc import Iterable

INSTALLERS = {
    "apt-get": ("install", "-y"),
    "dnf": ("install", "-y"),
    "pacman": ("-S", "--noconfirm", "--needed"),
}
# Each library has its package for each of the installers, in their order.
ALWAYS = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd-glx", "libglvnd"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib2"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "freetype", "freetype2"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
}
UNDER_X11 = {
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb", "libx11"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb", "libxcb"),
    "libxcb-render-util.so.0": (
        "libxcb-render-util0",
        "xcb-util-renderutil",
        "xcb-util-renderutil",
    ),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb", "libxcb"),
    "libxcb-util.so.1": ("libxcb-util1", "xcb-util", "xcb-util"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb", "libxcb"),
    "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb", "libxcb"),
}
PACKAGES = {**ALWAYS, **UNDER_X11}


def missing_libraries() -> tuple[str, ...]:
    missing = []
    for library in PACKAGES:
        try:
            ctypes.CDLL(library)
        except OSError as error:
            # The error names this library, or one that it needs.
            needed = str(error).partition(":")[0].rpartition("/")[2]
            missing.append(needed if needed in PACKAGES else library)
    return tuple(dict.fromkeys(missing))


def find_installer() -> str:
    return next(filter(shutil.which, INSTALLERS), "")


def install_command(installer: str, libraries: Iterable[str]) -> list[str]:
    column = list(INSTALLERS).index(installer)
    packages = dict.fromkeys(PACKAGES[library][column] for library in libraries)
    return [installer, *INSTALLERS[installer], *packages]
