// A shardcheck golden. format = 3, jax = 0.10.2, config = "../shardcheck.toml"
module attributes {mhlo.num_partitions = 8 : i32, mhlo.num_replicas = 1 : i32, shardcheck.partitioner = "shardy", shardcheck.stage = "propagated"} {
  sdy.mesh @mesh = <["expert"=8]> {stablehlo.mesh = {axes = [{name = "expert", size = 8 : i64}]}}
  func.func public @main(%arg0: tensor<16x12x24xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"expert"}, {}, {}]>}, %arg1: tensor<16x12x8x2xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"expert"}, {}, {}, {}]>}, %arg2: tensor<8x24x40xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"expert"}, {}, {}]>}, %arg3: tensor<8x40x24xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"expert"}, {}, {}]>}) -> (tensor<16x12x24xbf16> {jax.result_info = "result", sdy.sharding = #sdy.sharding<@mesh, [{"expert"}, {}, {}]>}) {
    %0 = stablehlo.dot_general %arg1, %arg0, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}, {"expert"}, {}, {}]>]>} : (tensor<16x12x8x2xbf16>, tensor<16x12x24xbf16>) -> tensor<16x8x2x24xbf16>
    %1 = stablehlo.transpose %0, dims = [1, 0, 2, 3] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"expert"}, {}, {}, {}]>]>} : (tensor<16x8x2x24xbf16>) -> tensor<8x16x2x24xbf16>
    %2 = sdy.reshard %1 <@mesh, [{"expert"}, {}, {}, {}]> : tensor<8x16x2x24xbf16>
    %3 = stablehlo.dot_general %2, %arg2, batching_dims = [0] x [0], contracting_dims = [3] x [1], precision = [DEFAULT, DEFAULT] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"expert"}, {}, {}, {}]>]>} : (tensor<8x16x2x24xbf16>, tensor<8x24x40xbf16>) -> tensor<8x16x2x40xbf16>
    %4 = call @shardcheck_0(%3) {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"expert"}, {}, {}, {}]>]>} : (tensor<8x16x2x40xbf16>) -> tensor<8x16x2x40xbf16>
    %5 = sdy.reshard %4 <@mesh, [{"expert"}, {}, {}, {}]> : tensor<8x16x2x40xbf16>
    %6 = stablehlo.dot_general %5, %arg3, batching_dims = [0] x [0], contracting_dims = [3] x [1], precision = [DEFAULT, DEFAULT] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"expert"}, {}, {}, {}]>]>} : (tensor<8x16x2x40xbf16>, tensor<8x40x24xbf16>) -> tensor<8x16x2x24xbf16>
    %7 = sdy.reshard %6 <@mesh, [{"expert"}, {}, {}, {}]> : tensor<8x16x2x24xbf16>
    %8 = stablehlo.dot_general %arg1, %7, batching_dims = [0] x [1], contracting_dims = [3, 2] x [2, 0], precision = [DEFAULT, DEFAULT] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"expert"}, {}, {}]>]>} : (tensor<16x12x8x2xbf16>, tensor<8x16x2x24xbf16>) -> tensor<16x12x24xbf16>
    return %8 : tensor<16x12x24xbf16>
  }
  func.func private @shardcheck_0(%arg0: tensor<8x16x2x40xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"expert"}, {}, {}, {}]>}) -> (tensor<8x16x2x40xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"expert"}, {}, {}, {}]>}) {
    %0 = sdy.constant dense<0.000000e+00> : tensor<bf16>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"expert"}, {}, {}, {}]>]>} : (tensor<bf16>) -> tensor<8x16x2x40xbf16>
    %2 = stablehlo.maximum %arg0, %1 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"expert"}, {}, {}, {}]>]>} : tensor<8x16x2x40xbf16>
    return %2 : tensor<8x16x2x40xbf16>
  }
}
// fact: device order 0,1,2,...
// fact: compiler options []
