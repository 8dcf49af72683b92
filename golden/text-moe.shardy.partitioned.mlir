// A shardcheck golden. format = 3, jax = 0.10.2, config = "../shardcheck.toml"
module attributes {mhlo.cross_program_prefetches = [], mhlo.input_output_alias = [], mhlo.is_dynamic = false, mhlo.num_partitions = 8 : i32, mhlo.spmd_output_sharding = "{devices=[8,1,1]<=[8]}", mhlo.spmd_parameters_shardings = ["{devices=[8,1,1]<=[8]}", "{devices=[8,1,1,1]<=[8]}", "{devices=[8,1,1]<=[8]}", "{devices=[8,1,1]<=[8]}"], mhlo.use_auto_spmd_partitioning = false, shardcheck.mesh = "expert=8", shardcheck.partitioner = "shardy", shardcheck.stage = "partitioned"} {
  func.func @main(%arg0: tensor<2x12x24xbf16> {mhlo.sharding = "{devices=[8,1,1]<=[8]}"}, %arg1: tensor<2x12x8x2xbf16> {mhlo.sharding = "{devices=[8,1,1,1]<=[8]}"}, %arg2: tensor<1x24x40xbf16> {mhlo.sharding = "{devices=[8,1,1]<=[8]}"}, %arg3: tensor<1x40x24xbf16> {mhlo.sharding = "{devices=[8,1,1]<=[8]}"}) -> (tensor<2x12x24xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg1, %arg0, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x12x8x2xbf16>, tensor<2x12x24xbf16>) -> tensor<2x8x2x24xbf16>
    %1 = stablehlo.reshape %0 : (tensor<2x8x2x24xbf16>) -> tensor<2x8x1x2x24xbf16>
    %2 = "stablehlo.all_to_all"(%1) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>, concat_dimension = 1 : i64, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, split_count = 8 : i64, split_dimension = 1 : i64}> : (tensor<2x8x1x2x24xbf16>) -> tensor<2x8x1x2x24xbf16>
    %3 = stablehlo.transpose %2, dims = [1, 0, 2, 3, 4] {result_layout = dense<[4, 3, 2, 0, 1]> : tensor<5xindex>, xla_shape = "bf16[8,2,1,2,24]{4,3,2,0,1}"} : (tensor<2x8x1x2x24xbf16>) -> tensor<8x2x1x2x24xbf16>
    %4 = stablehlo.reshape %3 : (tensor<8x2x1x2x24xbf16>) -> tensor<16x1x2x24xbf16>
    %5 = stablehlo.transpose %4, dims = [1, 0, 2, 3] {result_layout = dense<[3, 2, 0, 1]> : tensor<4xindex>, xla_shape = "bf16[1,16,2,24]{3,2,0,1}"} : (tensor<16x1x2x24xbf16>) -> tensor<1x16x2x24xbf16>
    %6 = mhlo.copy %5 {result_layout = dense<[3, 2, 0, 1]> : tensor<4xindex>, xla_shape = "bf16[1,16,2,24]{3,2,0,1}"} : tensor<1x16x2x24xbf16>
    %7 = stablehlo.dot_general %6, %arg2, batching_dims = [0] x [0], contracting_dims = [3] x [1], precision = [DEFAULT, DEFAULT] : (tensor<1x16x2x24xbf16>, tensor<1x24x40xbf16>) -> tensor<1x16x2x40xbf16>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<bf16>
    %8 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<1x16x2x40xbf16>
    %9 = stablehlo.maximum %7, %8 : tensor<1x16x2x40xbf16>
    %10 = mhlo.copy %9 : tensor<1x16x2x40xbf16>
    %11 = stablehlo.dot_general %10, %arg3, batching_dims = [0] x [0], contracting_dims = [3] x [1], precision = [DEFAULT, DEFAULT] : (tensor<1x16x2x40xbf16>, tensor<1x40x24xbf16>) -> tensor<1x16x2x24xbf16>
    %12 = mhlo.copy %11 : tensor<1x16x2x24xbf16>
    %13 = stablehlo.reshape %12 : (tensor<1x16x2x24xbf16>) -> tensor<1x8x2x2x24xbf16>
    %14 = "stablehlo.all_to_all"(%13) <{channel_handle = #stablehlo.channel_handle<handle = 2, type = 0>, concat_dimension = 1 : i64, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, split_count = 8 : i64, split_dimension = 1 : i64}> : (tensor<1x8x2x2x24xbf16>) -> tensor<1x8x2x2x24xbf16>
    %15 = stablehlo.transpose %14, dims = [1, 0, 2, 3, 4] {result_layout = dense<[4, 3, 2, 0, 1]> : tensor<5xindex>, xla_shape = "bf16[8,1,2,2,24]{4,3,2,0,1}"} : (tensor<1x8x2x2x24xbf16>) -> tensor<8x1x2x2x24xbf16>
    %16 = stablehlo.reshape %15 : (tensor<8x1x2x2x24xbf16>) -> tensor<8x2x2x24xbf16>
    %17 = stablehlo.dot_general %arg1, %16, batching_dims = [0] x [1], contracting_dims = [3, 2] x [2, 0], precision = [DEFAULT, DEFAULT] : (tensor<2x12x8x2xbf16>, tensor<8x2x2x24xbf16>) -> tensor<2x12x24xbf16>
    return %17 : tensor<2x12x24xbf16>
  }
}
// fact: device order 0,1,2,...
// fact: compiler options []
