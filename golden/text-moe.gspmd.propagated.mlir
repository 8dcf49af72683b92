// A shardcheck golden. format = 3, jax = 0.10.2, config = "../shardcheck.toml"
module attributes {mhlo.cross_program_prefetches = [], mhlo.input_output_alias = [], mhlo.is_dynamic = false, mhlo.num_partitions = 8 : i32, mhlo.use_auto_spmd_partitioning = false, shardcheck.mesh = "expert=8", shardcheck.partitioner = "gspmd", shardcheck.stage = "propagated"} {
  func.func @main(%arg0: tensor<16x12x24xbf16> {mhlo.sharding = "{devices=[8,1,1]<=[8]}"}, %arg1: tensor<16x12x8x2xbf16> {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}"}, %arg2: tensor<8x24x40xbf16> {mhlo.sharding = "{devices=[8,1,1]<=[8]}"}, %arg3: tensor<8x40x24xbf16> {mhlo.sharding = "{devices=[8,1,1]<=[8]}"}) -> (tensor<16x12x24xbf16> {jax.result_info = "result", mhlo.sharding = "{devices=[8,1,1]<=[8]}"}) {
    %0 = stablehlo.dot_general %arg1, %arg0, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] {mhlo.sharding = "{devices=[1,8,1,1]<=[8]}"} : (tensor<16x12x8x2xbf16>, tensor<16x12x24xbf16>) -> tensor<16x8x2x24xbf16>
    %1 = stablehlo.transpose %0, dims = [1, 0, 2, 3] {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}", result_layout = dense<[3, 2, 0, 1]> : tensor<4xindex>, xla_shape = "bf16[8,16,2,24]{3,2,0,1}"} : (tensor<16x8x2x24xbf16>) -> tensor<8x16x2x24xbf16>
    %2 = mhlo.copy %1 {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}"} : tensor<8x16x2x24xbf16>
    %3 = stablehlo.dot_general %2, %arg2, batching_dims = [0] x [0], contracting_dims = [3] x [1], precision = [DEFAULT, DEFAULT] {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}"} : (tensor<8x16x2x24xbf16>, tensor<8x24x40xbf16>) -> tensor<8x16x2x40xbf16>
    %cst = stablehlo.constant {mhlo.sharding = "{replicated}"} dense<0.000000e+00> : tensor<bf16>
    %4 = stablehlo.broadcast_in_dim %cst, dims = [] {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}"} : (tensor<bf16>) -> tensor<8x16x2x40xbf16>
    %5 = stablehlo.maximum %3, %4 {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}"} : tensor<8x16x2x40xbf16>
    %6 = mhlo.copy %5 {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}"} : tensor<8x16x2x40xbf16>
    %7 = stablehlo.dot_general %6, %arg3, batching_dims = [0] x [0], contracting_dims = [3] x [1], precision = [DEFAULT, DEFAULT] {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}"} : (tensor<8x16x2x40xbf16>, tensor<8x40x24xbf16>) -> tensor<8x16x2x24xbf16>
    %8 = mhlo.copy %7 {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}"} : tensor<8x16x2x24xbf16>
    %9 = stablehlo.dot_general %arg1, %8, batching_dims = [0] x [1], contracting_dims = [3, 2] x [2, 0], precision = [DEFAULT, DEFAULT] {mhlo.sharding = "{devices=[8,1,1]<=[8]}"} : (tensor<16x12x8x2xbf16>, tensor<8x16x2x24xbf16>) -> tensor<16x12x24xbf16>
    return %9 : tensor<16x12x24xbf16>
  }
}
// fact: device order 0,1,2,...
// fact: compiler options []
