#!/bin/sh
# Usage: cluster-packages.sh PYTHON
# Installs the Debian packages that `tilewright cluster` lacks. Debian would start their daemons on
# the host, now and at every boot. They are wanted in the nodes alone, so both are prevented.
set -eu
missing=$("$1" -c '
from tilewright.cluster import host
print(*{name for fs in host.PACKAGES for name in host.missing_packages(fs)})')

if [ "$(id -u)" != 0 ]; then
  echo "The cluster needs root. Run: sudo make test-cluster" >&2
  exit 1
fi
[ -n "$missing" ] || exit 0

policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
  trap 'rm -f $policy' EXIT
  trap 'exit 1' INT TERM
  printf '#!/bin/sh\nexit 101\n' >$policy
  chmod +x $policy
fi
enabled() { find /etc/systemd/system -path '*.wants/*' 2>/dev/null || true; }
before=$(enabled)
apt-get update -qq
# shellcheck disable=SC2086 # one word per package
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
enabled | grep -vxF "$before" | xargs -r rm
