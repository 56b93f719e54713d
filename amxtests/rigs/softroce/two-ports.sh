# shellcheck shell=bash
# Source this inside the guest. It makes the devices rxea (198.51.100.1) and rxeb (.2) on the veth
# pair va and vb. Only traffic between two devices meets netem or a cut link.
[[ ${SOFTROCE_GUEST-} ]] || { echo 'two-ports.sh is for the guest of with-softroce' >&2 && return 1; }

ip link add va mtu 9000 type veth peer name vb mtu 9000
ip addr add 198.51.100.1/24 dev va
ip addr add 198.51.100.2/24 dev vb
for side in a b; do
    echo 1 >"/proc/sys/net/ipv4/conf/v$side/accept_local"
    ip link set "v$side" up
done
for side in a b; do
    rdma link add "rxe$side" type rxe netdev "v$side"
    for _ in {1..200}; do
        grep -qs ffff:c633 "/sys/class/infiniband/rxe$side"/ports/1/gids/[12] && break
        sleep 0.05
    done
done
