"""One bridge in the switch's namespace. The host has no port on it, and nodes have no route out."""

from tilewright.cluster.nodes import NODES, Cluster, Machine, on_each

SUBNET = "10.77.0.0/24"
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(NODES, start=1)}


def connect(cluster: Cluster) -> None:
    ports = "link add name switch up type bridge\n"
    switch = cluster.machine("switch")
    # `netns` is given a file, because the switch knows the nodes by other pids than we do.
    for node in cluster.nodes():
        ports += f"link add name {node.name} up master switch type veth "
        ports += f"peer name eth0 netns /proc/{node.pid}/ns/net\n"
    switch.run("ip", "-batch", "-", stdin=ports)
    on_each(cluster.nodes(), _configure)


def _configure(node: Machine) -> None:
    links = f"address add {ADDRESSES[node.name]}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
    node.run("ip", "-batch", "-", stdin=links)
    hosts = "".join(f"{address} {name}\n" for name, address in ADDRESSES.items())
    node.write("/etc/hosts", "127.0.0.1 localhost\n" + hosts)
    node.write("/etc/hostname", node.name + "\n")
    node.write("/etc/resolv.conf", "")
    node.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files\n")


def limit_rate(cluster: Cluster, gbit_per_s: float | None) -> None:
    """Limits what each node can send, with a token bucket. None lifts the limit."""
    queue = ["pfifo", "limit", "1000"]
    if gbit_per_s is not None:
        # The bucket holds one of the 64 KiB packets that TCP hands over, and the queue is long
        # enough never to drop one.
        queue = ["tbf", "rate", f"{gbit_per_s * 1e9:.0f}bit", "burst", "72kb", "limit", "16mb"]
    for node in cluster.nodes():
        node.run("tc", "qdisc", "replace", "dev", "eth0", "root", *queue)
