// RUN: shardcheck opt %s -shardings | FileCheck %s
// RUN: shardcheck opt %s -collectives | FileCheck %s --check-prefix=SENT

sdy.mesh @mesh = <["a"=2, "b"=4]>

// Open dimensions and priorities do not change what a device holds.
// CHECK: argument arg0: f32[8,8] [{a}, {b:(1)2}]
// CHECK: argument arg1: f32[7] [{b}] unreduced={a}
func.func @main(%x: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a", ?}p1, {"b":(1)2}]>},
                %y: tensor<7xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"b"}], unreduced={"a"}>})
    -> (tensor<8x8xf32>, tensor<7xf32>) {
  // SENT: all_gather axes={b:(1)2} f32[4,4] -> f32[4,8] executions=1 bytes=64
  %0 = sdy.all_gather [{}, {"b":(1)2}] %x out_sharding=<@mesh, [{"a"}, {}]> : tensor<8x8xf32>
  // SENT: all_to_all axes={a} f32[4,8] -> f32[8,4] executions=1 bytes=64
  %1 = sdy.all_to_all [{"a"}: 0->1] %0 out_sharding=<@mesh, [{}, {"a"}]> : tensor<8x8xf32>
  // A slice sends nothing.
  %2 = sdy.all_slice [{"b"}, {}] %1 out_sharding=<@mesh, [{"b"}, {"a"}]> : tensor<8x8xf32>
  // Seven elements over four devices are padded to two each.
  // SENT: all_reduce axes={a} f32[2] -> f32[2] executions=1 bytes=8
  %3 = sdy.all_reduce {"a"} %y out_sharding=<@mesh, [{"b"}]> : tensor<7xf32>
  // SENT: total collectives: 3 (all_gather=1 all_reduce=1 all_to_all=1)
  return %2, %3 : tensor<8x8xf32>, tensor<7xf32>
}
