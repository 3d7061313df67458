# Runs in a guest. ../README.md has the command.
set -e
knobs=/sys/module/rdmanl_adapter/parameters
rdma system set netns exclusive
for i in 0 1 2 3; do ip link add net$i up type dummy; done
ip address add 192.0.2.1/24 dev net0
rdma link add rxe0 type rxe netdev net0
rdma link add whole0 type adapter netdev net1
rdma link add failing0 type adapter netdev net2
rdma link add hung0 type adapter netdev net3
rdma statistic qp set link whole0/1 auto type on
echo 1 5000 2 1 2 1 1 >$knobs/add_qps
for model in mlx5_ib mlx5_roce efa; do echo $model >$knobs/add_card; done
echo 5 mlx5_vf >$knobs/add_child
echo 5 mlx5_sf >$knobs/add_child
echo 5 1 symbol_error 2000 >$knobs/counter
ip netns add blue
rdma dev set mlx5_0 netns blue
echo 2 1 >$knobs/fail_query_port
echo 3 1 >$knobs/block_get_stats
# The exit status is 1, because two devices cannot be read.
rdmanl show -json -netns all -details -netdev-counters >"$1"/show.json || [ $? = 1 ]
echo 3 0 >$knobs/block_get_stats
echo 2 256 >$knobs/fail_query_qp
rdmanl owners -json -netns all >"$1"/owners.json || [ $? = 1 ]
