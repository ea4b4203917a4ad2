"""The programs that the rig runs, all as Debian ships them, and the files that they work on.

The inference is tuned on the first set alone. Look at the second set's totals, not at its misses.
"""
from pathlib import Path

TUNING = {
    "gio": "gio tree .",
    "gst-launch": "gst-launch-1.0 --gst-disable-registry-fork fakesrc num-buffers=3 ! queue "
                  "! fakesink",
    "openssl": "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout key -out cert",
    "lconvert": "/usr/lib/qt5/bin/lconvert -i words.ts -o words.qm",
    "ripgrep": "rg -j2 --stats line .",
    "bat": "batcat --paging=never --color=always notes.c",
}
HELD_OUT = {
    "pango-view": "pango-view -q -t words -o words.png",
    "vips": "vips black black.v 64 64",
    "named-checkzone": "named-checkzone example.test zone",
    "xmlpatterns": "/usr/lib/qt5/bin/xmlpatterns query.xq",
    "fd": "fdfind -j2 -e c .",
    "rsvg-convert": "rsvg-convert -o shapes.png shapes.svg",
}
FILES = {
    "notes.c": "// a line\nint main(void) { return 0; }\n",
    "words.ts": '<TS version="2.1" language="de"><context><name>A</name><message>'
                "<source>line</source><translation>Zeile</translation></message></context></TS>",
    "query.xq": "for $n in 1 to 3 return doc('words.ts')//source[matches(., 'l.ne')]",
    "zone": "$TTL 60\n@ SOA ns admin 1 60 60 60 60\n@ NS ns\nns A 192.0.2.1\n",
    "shapes.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"><filter id="f">'
                  '<feGaussianBlur stdDeviation="1"/></filter>'
                  '<circle r="9" cx="20" cy="20" filter="url(#f)"/></svg>',
}


def lay_out(directory: Path) -> None:
    for name, content in FILES.items():
        (directory / name).write_text(content)
