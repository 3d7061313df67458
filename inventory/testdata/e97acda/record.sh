# Runs in a guest. ../README.md has the command.
set -e
knobs=/sys/module/rdmanl_adapter/parameters
for i in 0 1 2 3; do ip link add net$i up type dummy; done
ip address add 192.0.2.1/24 dev net0
rdma link add rxe0 type rxe netdev net0
rdma link add whole0 type adapter netdev net1
rdma link add failing0 type adapter netdev net2
rdma link add hung0 type adapter netdev net3
rdma statistic qp set link whole0/1 auto type on
echo 1 5000 2 1 2 1 1 >$knobs/add_qps
echo 2 1 >$knobs/fail_query_port
echo 3 1 >$knobs/block_get_stats
# The exit status is 1, because two devices cannot be read.
rdmanl show -json >"$1"/show.json || [ $? = 1 ]
echo 3 0 >$knobs/block_get_stats
echo 2 256 >$knobs/fail_query_qp
rdmanl owners -json >"$1"/owners.json || [ $? = 1 ]
