"""Generates hwloc XML: lstopo lays out the processors, and PCI devices are added to that."""

import subprocess
from xml.etree import ElementTree

NVIDIA = "0302 [10de:2330]"
GEFORCE = "0300 [10de:2204]"
INSTINCT = "0380 [1002:7408]"
GAUDI = "1200 [1da3:1020]"
CONSOLE = "0300 [1a03:2000]"
ETHERNET = "0200 [8086:1521]"
INFINIBAND = "0207 [15b3:101b]"
SLINGSHOT = "0200 [17db:0501]"
OS_DEVICE_TYPES = {
    "nvml": 1,
    "rsmi": 1,
    "card": 1,
    "eth": 2,
    "ib": 2,
    "hsn": 2,
    "mlx": 3,
    "cuda": 5,
    "opencl": 5,
}


class Topology:
    def __init__(self, synthetic):
        self.root = ElementTree.fromstring(
            subprocess.check_output(["lstopo-no-graphics", "-i", synthetic, "--of", "xml"])
        )

    def attach(self, place, bus, kind, *names, **infos):
        """`place` is as ("Package", 1). Each device gets a host bridge of its own."""
        parent = [each for each in self.root.iter("object") if each.get("type") == place[0]][
            place[1]
        ]
        bridge = ElementTree.SubElement(
            parent, "object", type="Bridge", bridge_type="0-1", depth="0"
        )
        bridge.set("bridge_pci", f"0000:[{bus:02x}-{bus:02x}]")
        pci = ElementTree.SubElement(
            bridge, "object", type="PCIDev", pci_busid=f"0000:{bus:02x}:00.0"
        )
        pci.set("pci_type", f"{kind} [0000:0000] 00")
        for name in names:
            number = next(
                number for prefix, number in OS_DEVICE_TYPES.items() if name.startswith(prefix)
            )
            device = ElementTree.SubElement(
                pci, "object", type="OSDev", name=name, osdev_type=str(number)
            )
            for key, value in infos.items():
                ElementTree.SubElement(device, "info", name=key, value=value)
        return self

    def save(self, path):
        path.write_text(
            '<?xml version="1.0" encoding="UTF-8"?>\n'
            + ElementTree.tostring(self.root, encoding="unicode")
        )
        return path


def two_sockets():
    """Of 20 cores, with CPU N + 40 the sibling of CPU N."""
    return Topology("pack:2 [numa] l3:1 core:20 pu:2(indexes=2*40:1*2)")


def uuid(number):
    return f"GPU-{number}{number}aa0000-1111-2222-3333-444444444444"


def nvidia_server(gpus=4):
    topology = (
        two_sockets()
        .attach(("Package", 0), 1, CONSOLE, "card0")
        .attach(("Package", 0), 2, ETHERNET, "eth0")
    )
    for gpu in range(gpus):
        names = f"cuda{gpu}", f"nvml{gpu}", f"opencl0d{gpu}"
        topology.attach(
            ("Package", gpu * 2 // gpus), 0x10 + gpu, NVIDIA, *names, NVIDIAUUID=uuid(gpu)
        )
    for socket in (0, 1):
        topology.attach(
            ("Package", socket), 0x40 + socket, INFINIBAND, f"ib{socket}", f"mlx5_{socket}"
        )
    return topology


# The GPU beside each L3 cache, as OLCF's Frontier user guide gives them.
FRONTIER_GPUS = [4, 5, 2, 3, 6, 7, 0, 1]


def frontier():
    topology = Topology("pack:1 group:4 [numa] l3:2 core:8 pu:2(indexes=2*64:1*2)")
    for cache, gpu in enumerate(FRONTIER_GPUS):
        topology.attach(("L3Cache", cache), 0xC0 + 2 * gpu, INSTINCT, f"rsmi{gpu}")
        if gpu % 2:
            topology.attach(("L3Cache", cache), 0xC1 + 2 * gpu, SLINGSHOT, f"hsn{gpu // 2}")
    return topology.attach(("L3Cache", 0), 0x90, ETHERNET, "eth0")
