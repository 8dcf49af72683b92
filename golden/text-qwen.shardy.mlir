// A shardcheck golden. format = 3, jax = 0.10.2, config = "../shardcheck.toml"
module attributes {mhlo.num_partitions = 8 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["mp"=8]> {stablehlo.mesh = {axes = [{name = "mp", size = 8 : i64}]}}
  func.func public @main(%arg0: tensor<152064x3584xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"mp"}, {}]>}, %arg1: tensor<3584xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}]>}, %arg2: tensor<3584x152064xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"mp"}]>}, %arg3: tensor<3584xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}]>}, %arg4: tensor<18944x3584xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"mp"}]>}, %arg5: tensor<3584x18944xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"mp"}]>}, %arg6: tensor<512xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"mp"}]>}, %arg7: tensor<3584x512xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"mp"}]>}, %arg8: tensor<3584xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}]>}, %arg9: tensor<3584x3584xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"mp"}]>}, %arg10: tensor<3584xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"mp"}]>}, %arg11: tensor<3584x3584xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"mp"}]>}, %arg12: tensor<3584x18944xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"mp"}]>}, %arg13: tensor<512xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{"mp"}]>}, %arg14: tensor<3584x512xbf16> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"mp"}]>}, %arg15: tensor<1x34xi32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}) -> (tensor<1x34x152064xbf16> {jax.result_info = "result", sdy.sharding = #sdy.sharding<@mesh, [{}, {}, {}]>}) {
    %cst = stablehlo.constant dense<[1.000000e+00, 0.805842161, 0.649381638, 0.523299098, 0.421696514, 0.339820832, 0.273841977, 0.220673412, 0.177827939, 0.143301263, 0.115478195, 0.0930572077, 0.0749894232, 0.0604296401, 0.0486967526, 3.924190e-02, 0.0316227749, 0.0254829675, 0.0205352511, 0.0165481716, 0.013335214, 0.0107460786, 0.00865964312, 0.00697830599, 0.00562341325, 0.00453158375, 0.00365174119, 0.00294272718, 0.00237137382, 0.00191095297, 0.00153992651, 0.00124093774, 1.000000e-03, 8.05842166E-4, 6.49381604E-4, 5.23299095E-4, 4.21696517E-4, 3.39820836E-4, 2.73841957E-4, 2.20673406E-4, 1.7782794E-4, 1.43301251E-4, 1.154782E-4, 9.30572059E-5, 7.49894243E-5, 6.04296401E-5, 4.8696751E-5, 3.924190e-05, 3.16227779E-5, 2.54829683E-5, 2.05352499E-5, 1.65481706E-5, 1.33352141E-5, 1.07460783E-5, 8.65964284E-6, 6.97830591E-6, 5.62341347E-6, 4.53158373E-6, 3.65174128E-6, 2.94272718E-6, 2.37137374E-6, 1.91095296E-6, 1.53992653E-6, 1.24093776E-6]> : tensor<64xf32>
    %0 = stablehlo.iota dim = 0 : tensor<34xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<1x34xi32>
    %2 = stablehlo.subtract %arg15, %1 : tensor<1x34xi32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1] : (tensor<1x34xi32>) -> tensor<1x34x1xi32>
    %c_0 = stablehlo.constant dense<152063> : tensor<1xi32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %4 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<1x34x1xi32>
    %5 = stablehlo.compare GE, %3, %4, SIGNED : (tensor<1x34x1xi32>, tensor<1x34x1xi32>) -> tensor<1x34x1xi1>
    %6 = stablehlo.broadcast_in_dim %c_0, dims = [2] : (tensor<1xi32>) -> tensor<1x1x1xi32>
    %7 = stablehlo.broadcast_in_dim %6, dims = [0, 1, 2] : (tensor<1x1x1xi32>) -> tensor<1x34x1xi32>
    %8 = stablehlo.compare LE, %3, %7, SIGNED : (tensor<1x34x1xi32>, tensor<1x34x1xi32>) -> tensor<1x34x1xi1>
    %9 = stablehlo.and %5, %8 : tensor<1x34x1xi1>
    %c_2 = stablehlo.constant dense<true> : tensor<i1>
    %10 = stablehlo.reduce(%9 init: %c_2) applies stablehlo.and across dimensions = [2] : (tensor<1x34x1xi1>, tensor<i1>) -> tensor<1x34xi1>
    %11 = "stablehlo.gather"(%arg0, %3) <{dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 3584>}> : (tensor<152064x3584xbf16>, tensor<1x34x1xi32>) -> tensor<1x34x3584xbf16>
    %12 = stablehlo.broadcast_in_dim %10, dims = [0, 1] : (tensor<1x34xi1>) -> tensor<1x34x3584xi1>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<bf16>
    %13 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<bf16>) -> tensor<1x34x3584xbf16>
    %14 = stablehlo.select %12, %11, %13 : tensor<1x34x3584xi1>, tensor<1x34x3584xbf16>
    %15 = sdy.sharding_constraint %14 <@mesh, [{}, {}, {}]> : tensor<1x34x3584xbf16>
    %16 = sdy.sharding_constraint %15 <@mesh, [{}, {}, {}]> : tensor<1x34x3584xbf16>
    %17 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<34xi32>) -> tensor<34x1xi32>
    %18 = stablehlo.convert %17 : (tensor<34x1xi32>) -> tensor<34x1xf32>
    %19 = stablehlo.broadcast_in_dim %cst, dims = [1] : (tensor<64xf32>) -> tensor<1x64xf32>
    %20 = stablehlo.broadcast_in_dim %18, dims = [0, 1] : (tensor<34x1xf32>) -> tensor<34x64xf32>
    %21 = stablehlo.broadcast_in_dim %19, dims = [0, 1] : (tensor<1x64xf32>) -> tensor<34x64xf32>
    %22 = stablehlo.multiply %20, %21 : tensor<34x64xf32>
    %23 = stablehlo.cosine %22 : tensor<34x64xf32>
    %24 = stablehlo.sine %22 : tensor<34x64xf32>
    %25 = sdy.sharding_constraint %16 <@mesh, [{}, {}, {}]> : tensor<1x34x3584xbf16>
    %26 = sdy.sharding_constraint %arg3 <@mesh, [{}]> : tensor<3584xbf16>
    %27 = stablehlo.convert %25 : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xf32>
    %28 = stablehlo.multiply %27, %27 : tensor<1x34x3584xf32>
    %cst_4 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %29 = stablehlo.reduce(%28 init: %cst_4) applies stablehlo.add across dimensions = [2] : (tensor<1x34x3584xf32>, tensor<f32>) -> tensor<1x34xf32>
    %30 = stablehlo.broadcast_in_dim %29, dims = [0, 1] : (tensor<1x34xf32>) -> tensor<1x34x1xf32>
    %cst_5 = stablehlo.constant dense<3.584000e+03> : tensor<f32>
    %31 = stablehlo.broadcast_in_dim %cst_5, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %32 = stablehlo.divide %30, %31 : tensor<1x34x1xf32>
    %cst_6 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %33 = stablehlo.broadcast_in_dim %cst_6, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %34 = stablehlo.add %32, %33 : tensor<1x34x1xf32>
    %35 = stablehlo.rsqrt %34 : tensor<1x34x1xf32>
    %36 = stablehlo.broadcast_in_dim %35, dims = [0, 1, 2] : (tensor<1x34x1xf32>) -> tensor<1x34x3584xf32>
    %37 = stablehlo.multiply %27, %36 : tensor<1x34x3584xf32>
    %38 = stablehlo.convert %37 : (tensor<1x34x3584xf32>) -> tensor<1x34x3584xbf16>
    %39 = stablehlo.broadcast_in_dim %26, dims = [2] : (tensor<3584xbf16>) -> tensor<1x1x3584xbf16>
    %40 = stablehlo.broadcast_in_dim %39, dims = [0, 1, 2] : (tensor<1x1x3584xbf16>) -> tensor<1x34x3584xbf16>
    %41 = stablehlo.multiply %38, %40 : tensor<1x34x3584xbf16>
    %42 = sdy.sharding_constraint %41 <@mesh, [{}, {}, {}]> : tensor<1x34x3584xbf16>
    %43 = sdy.manual_computation(%42, %arg11, %arg10) in_shardings=[<@mesh, [{}, {}, {}]>, <@mesh, [{}, {"mp"}]>, <@mesh, [{"mp"}]>] out_shardings=[<@mesh, [{}, {}, {}]>] manual_axes={"mp"} (%arg16: tensor<1x34x3584xbf16>, %arg17: tensor<3584x448xbf16>, %arg18: tensor<448xbf16>) {
      %168 = stablehlo.dot_general %arg16, %arg17, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x448xbf16>) -> tensor<1x34x448xbf16>
      %169 = stablehlo.broadcast_in_dim %arg18, dims = [2] : (tensor<448xbf16>) -> tensor<1x1x448xbf16>
      %170 = stablehlo.broadcast_in_dim %169, dims = [0, 1, 2] : (tensor<1x1x448xbf16>) -> tensor<1x34x448xbf16>
      %171 = stablehlo.add %168, %170 : tensor<1x34x448xbf16>
      %172 = stablehlo.broadcast_in_dim %171, dims = [1, 2, 3] : (tensor<1x34x448xbf16>) -> tensor<1x1x34x448xbf16>
      %173 = "stablehlo.all_gather"(%172) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x448xbf16>) -> tensor<8x1x34x448xbf16>
      %174 = stablehlo.transpose %173, dims = [1, 2, 0, 3] : (tensor<8x1x34x448xbf16>) -> tensor<1x34x8x448xbf16>
      %175 = stablehlo.reshape %174 : (tensor<1x34x8x448xbf16>) -> tensor<1x34x3584xbf16>
      sdy.return %175 : tensor<1x34x3584xbf16>
    } : (tensor<1x34x3584xbf16>, tensor<3584x3584xbf16>, tensor<3584xbf16>) -> tensor<1x34x3584xbf16>
    %44 = stablehlo.reshape %43 : (tensor<1x34x3584xbf16>) -> tensor<1x34x28x128xbf16>
    %45 = stablehlo.broadcast_in_dim %23, dims = [0, 2] : (tensor<34x64xf32>) -> tensor<34x1x64xf32>
    %46 = stablehlo.convert %45 : (tensor<34x1x64xf32>) -> tensor<34x1x64xbf16>
    %47 = stablehlo.broadcast_in_dim %24, dims = [0, 2] : (tensor<34x64xf32>) -> tensor<34x1x64xf32>
    %48 = stablehlo.convert %47 : (tensor<34x1x64xf32>) -> tensor<34x1x64xbf16>
    %49 = stablehlo.slice %44 [0:1, 0:34, 0:28, 0:64] : (tensor<1x34x28x128xbf16>) -> tensor<1x34x28x64xbf16>
    %50 = stablehlo.slice %44 [0:1, 0:34, 0:28, 64:128] : (tensor<1x34x28x128xbf16>) -> tensor<1x34x28x64xbf16>
    %51 = stablehlo.broadcast_in_dim %46, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %52 = stablehlo.broadcast_in_dim %51, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x28x64xbf16>
    %53 = stablehlo.multiply %49, %52 : tensor<1x34x28x64xbf16>
    %54 = stablehlo.broadcast_in_dim %48, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %55 = stablehlo.broadcast_in_dim %54, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x28x64xbf16>
    %56 = stablehlo.multiply %50, %55 : tensor<1x34x28x64xbf16>
    %57 = stablehlo.subtract %53, %56 : tensor<1x34x28x64xbf16>
    %58 = stablehlo.broadcast_in_dim %46, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %59 = stablehlo.broadcast_in_dim %58, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x28x64xbf16>
    %60 = stablehlo.multiply %50, %59 : tensor<1x34x28x64xbf16>
    %61 = stablehlo.broadcast_in_dim %48, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %62 = stablehlo.broadcast_in_dim %61, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x28x64xbf16>
    %63 = stablehlo.multiply %49, %62 : tensor<1x34x28x64xbf16>
    %64 = stablehlo.add %60, %63 : tensor<1x34x28x64xbf16>
    %65 = stablehlo.concatenate %57, %64, dim = 3 : (tensor<1x34x28x64xbf16>, tensor<1x34x28x64xbf16>) -> tensor<1x34x28x128xbf16>
    %66 = sdy.manual_computation(%42, %arg7, %arg6) in_shardings=[<@mesh, [{}, {}, {}]>, <@mesh, [{}, {"mp"}]>, <@mesh, [{"mp"}]>] out_shardings=[<@mesh, [{}, {}, {}]>] manual_axes={"mp"} (%arg16: tensor<1x34x3584xbf16>, %arg17: tensor<3584x64xbf16>, %arg18: tensor<64xbf16>) {
      %168 = stablehlo.dot_general %arg16, %arg17, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x64xbf16>) -> tensor<1x34x64xbf16>
      %169 = stablehlo.broadcast_in_dim %arg18, dims = [2] : (tensor<64xbf16>) -> tensor<1x1x64xbf16>
      %170 = stablehlo.broadcast_in_dim %169, dims = [0, 1, 2] : (tensor<1x1x64xbf16>) -> tensor<1x34x64xbf16>
      %171 = stablehlo.add %168, %170 : tensor<1x34x64xbf16>
      %172 = stablehlo.broadcast_in_dim %171, dims = [1, 2, 3] : (tensor<1x34x64xbf16>) -> tensor<1x1x34x64xbf16>
      %173 = "stablehlo.all_gather"(%172) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x64xbf16>) -> tensor<8x1x34x64xbf16>
      %174 = stablehlo.transpose %173, dims = [1, 2, 0, 3] : (tensor<8x1x34x64xbf16>) -> tensor<1x34x8x64xbf16>
      %175 = stablehlo.reshape %174 : (tensor<1x34x8x64xbf16>) -> tensor<1x34x512xbf16>
      sdy.return %175 : tensor<1x34x512xbf16>
    } : (tensor<1x34x3584xbf16>, tensor<3584x512xbf16>, tensor<512xbf16>) -> tensor<1x34x512xbf16>
    %67 = stablehlo.reshape %66 : (tensor<1x34x512xbf16>) -> tensor<1x34x4x128xbf16>
    %68 = stablehlo.broadcast_in_dim %23, dims = [0, 2] : (tensor<34x64xf32>) -> tensor<34x1x64xf32>
    %69 = stablehlo.convert %68 : (tensor<34x1x64xf32>) -> tensor<34x1x64xbf16>
    %70 = stablehlo.broadcast_in_dim %24, dims = [0, 2] : (tensor<34x64xf32>) -> tensor<34x1x64xf32>
    %71 = stablehlo.convert %70 : (tensor<34x1x64xf32>) -> tensor<34x1x64xbf16>
    %72 = stablehlo.slice %67 [0:1, 0:34, 0:4, 0:64] : (tensor<1x34x4x128xbf16>) -> tensor<1x34x4x64xbf16>
    %73 = stablehlo.slice %67 [0:1, 0:34, 0:4, 64:128] : (tensor<1x34x4x128xbf16>) -> tensor<1x34x4x64xbf16>
    %74 = stablehlo.broadcast_in_dim %69, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %75 = stablehlo.broadcast_in_dim %74, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x4x64xbf16>
    %76 = stablehlo.multiply %72, %75 : tensor<1x34x4x64xbf16>
    %77 = stablehlo.broadcast_in_dim %71, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %78 = stablehlo.broadcast_in_dim %77, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x4x64xbf16>
    %79 = stablehlo.multiply %73, %78 : tensor<1x34x4x64xbf16>
    %80 = stablehlo.subtract %76, %79 : tensor<1x34x4x64xbf16>
    %81 = stablehlo.broadcast_in_dim %69, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %82 = stablehlo.broadcast_in_dim %81, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x4x64xbf16>
    %83 = stablehlo.multiply %73, %82 : tensor<1x34x4x64xbf16>
    %84 = stablehlo.broadcast_in_dim %71, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %85 = stablehlo.broadcast_in_dim %84, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x4x64xbf16>
    %86 = stablehlo.multiply %72, %85 : tensor<1x34x4x64xbf16>
    %87 = stablehlo.add %83, %86 : tensor<1x34x4x64xbf16>
    %88 = stablehlo.concatenate %80, %87, dim = 3 : (tensor<1x34x4x64xbf16>, tensor<1x34x4x64xbf16>) -> tensor<1x34x4x128xbf16>
    %89 = sdy.manual_computation(%42, %arg14, %arg13) in_shardings=[<@mesh, [{}, {}, {}]>, <@mesh, [{}, {"mp"}]>, <@mesh, [{"mp"}]>] out_shardings=[<@mesh, [{}, {}, {}]>] manual_axes={"mp"} (%arg16: tensor<1x34x3584xbf16>, %arg17: tensor<3584x64xbf16>, %arg18: tensor<64xbf16>) {
      %168 = stablehlo.dot_general %arg16, %arg17, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x64xbf16>) -> tensor<1x34x64xbf16>
      %169 = stablehlo.broadcast_in_dim %arg18, dims = [2] : (tensor<64xbf16>) -> tensor<1x1x64xbf16>
      %170 = stablehlo.broadcast_in_dim %169, dims = [0, 1, 2] : (tensor<1x1x64xbf16>) -> tensor<1x34x64xbf16>
      %171 = stablehlo.add %168, %170 : tensor<1x34x64xbf16>
      %172 = stablehlo.broadcast_in_dim %171, dims = [1, 2, 3] : (tensor<1x34x64xbf16>) -> tensor<1x1x34x64xbf16>
      %173 = "stablehlo.all_gather"(%172) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x64xbf16>) -> tensor<8x1x34x64xbf16>
      %174 = stablehlo.transpose %173, dims = [1, 2, 0, 3] : (tensor<8x1x34x64xbf16>) -> tensor<1x34x8x64xbf16>
      %175 = stablehlo.reshape %174 : (tensor<1x34x8x64xbf16>) -> tensor<1x34x512xbf16>
      sdy.return %175 : tensor<1x34x512xbf16>
    } : (tensor<1x34x3584xbf16>, tensor<3584x512xbf16>, tensor<512xbf16>) -> tensor<1x34x512xbf16>
    %90 = stablehlo.reshape %89 : (tensor<1x34x512xbf16>) -> tensor<1x34x4x128xbf16>
    %91 = sdy.sharding_constraint %88 <@mesh, [{}, {}, {}, {}]> : tensor<1x34x4x128xbf16>
    %92 = sdy.sharding_constraint %90 <@mesh, [{}, {}, {}, {}]> : tensor<1x34x4x128xbf16>
    %93 = stablehlo.reshape %65 : (tensor<1x34x28x128xbf16>) -> tensor<1x34x4x7x128xbf16>
    %94 = stablehlo.dot_general %93, %91, batching_dims = [0, 2] x [0, 2], contracting_dims = [4] x [3], precision = [DEFAULT, DEFAULT] : (tensor<1x34x4x7x128xbf16>, tensor<1x34x4x128xbf16>) -> tensor<1x4x34x7x34xbf16>
    %95 = stablehlo.convert %94 : (tensor<1x4x34x7x34xbf16>) -> tensor<1x4x34x7x34xf32>
    %cst_7 = stablehlo.constant dense<0.0883883461> : tensor<f32>
    %96 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<1x4x34x7x34xf32>
    %97 = stablehlo.multiply %95, %96 : tensor<1x4x34x7x34xf32>
    %98 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<34xi32>) -> tensor<34x1x1xi32>
    %99 = stablehlo.iota dim = 0 : tensor<34xi32>
    %c_8 = stablehlo.constant dense<0> : tensor<i32>
    %100 = stablehlo.broadcast_in_dim %c_8, dims = [] : (tensor<i32>) -> tensor<34xi32>
    %101 = stablehlo.add %100, %99 : tensor<34xi32>
    %102 = stablehlo.broadcast_in_dim %101, dims = [2] : (tensor<34xi32>) -> tensor<1x1x34xi32>
    %103 = stablehlo.broadcast_in_dim %98, dims = [0, 1, 2] : (tensor<34x1x1xi32>) -> tensor<34x1x34xi32>
    %104 = stablehlo.broadcast_in_dim %102, dims = [0, 1, 2] : (tensor<1x1x34xi32>) -> tensor<34x1x34xi32>
    %105 = stablehlo.subtract %103, %104 : tensor<34x1x34xi32>
    %c_9 = stablehlo.constant dense<0> : tensor<i32>
    %106 = stablehlo.broadcast_in_dim %c_9, dims = [] : (tensor<i32>) -> tensor<34x1x34xi32>
    %107 = stablehlo.compare GE, %105, %106, SIGNED : (tensor<34x1x34xi32>, tensor<34x1x34xi32>) -> tensor<34x1x34xi1>
    %cst_10 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %108 = call @shardcheck_0(%107, %97, %cst_10) : (tensor<34x1x34xi1>, tensor<1x4x34x7x34xf32>, tensor<f32>) -> tensor<1x4x34x7x34xf32>
    %cst_11 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %109 = stablehlo.reduce(%108 init: %cst_11) applies stablehlo.maximum across dimensions = [4] : (tensor<1x4x34x7x34xf32>, tensor<f32>) -> tensor<1x4x34x7xf32>
    %110 = stablehlo.broadcast_in_dim %109, dims = [0, 1, 2, 3] : (tensor<1x4x34x7xf32>) -> tensor<1x4x34x7x1xf32>
    %111 = stablehlo.broadcast_in_dim %110, dims = [0, 1, 2, 3, 4] : (tensor<1x4x34x7x1xf32>) -> tensor<1x4x34x7x34xf32>
    %112 = stablehlo.subtract %108, %111 : tensor<1x4x34x7x34xf32>
    %113 = stablehlo.exponential %112 : tensor<1x4x34x7x34xf32>
    %cst_12 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %114 = stablehlo.reduce(%113 init: %cst_12) applies stablehlo.add across dimensions = [4] : (tensor<1x4x34x7x34xf32>, tensor<f32>) -> tensor<1x4x34x7xf32>
    %115 = stablehlo.broadcast_in_dim %114, dims = [0, 1, 2, 3] : (tensor<1x4x34x7xf32>) -> tensor<1x4x34x7x1xf32>
    %116 = stablehlo.broadcast_in_dim %115, dims = [0, 1, 2, 3, 4] : (tensor<1x4x34x7x1xf32>) -> tensor<1x4x34x7x34xf32>
    %117 = stablehlo.divide %113, %116 : tensor<1x4x34x7x34xf32>
    %118 = stablehlo.convert %117 : (tensor<1x4x34x7x34xf32>) -> tensor<1x4x34x7x34xbf16>
    %119 = stablehlo.dot_general %92, %118, batching_dims = [0, 2] x [0, 1], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x34x4x128xbf16>, tensor<1x4x34x7x34xbf16>) -> tensor<1x4x128x34x7xbf16>
    %120 = stablehlo.transpose %119, dims = [0, 3, 1, 4, 2] : (tensor<1x4x128x34x7xbf16>) -> tensor<1x34x4x7x128xbf16>
    %121 = stablehlo.reshape %120 : (tensor<1x34x4x7x128xbf16>) -> tensor<1x34x3584xbf16>
    %122 = sdy.sharding_constraint %121 <@mesh, [{}, {}, {}]> : tensor<1x34x3584xbf16>
    %123 = sdy.manual_computation(%122, %arg9) in_shardings=[<@mesh, [{}, {}, {}]>, <@mesh, [{}, {"mp"}]>] out_shardings=[<@mesh, [{}, {}, {}]>] manual_axes={"mp"} (%arg16: tensor<1x34x3584xbf16>, %arg17: tensor<3584x448xbf16>) {
      %168 = stablehlo.dot_general %arg16, %arg17, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x448xbf16>) -> tensor<1x34x448xbf16>
      %169 = stablehlo.broadcast_in_dim %168, dims = [1, 2, 3] : (tensor<1x34x448xbf16>) -> tensor<1x1x34x448xbf16>
      %170 = "stablehlo.all_gather"(%169) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x448xbf16>) -> tensor<8x1x34x448xbf16>
      %171 = stablehlo.transpose %170, dims = [1, 2, 0, 3] : (tensor<8x1x34x448xbf16>) -> tensor<1x34x8x448xbf16>
      %172 = stablehlo.reshape %171 : (tensor<1x34x8x448xbf16>) -> tensor<1x34x3584xbf16>
      sdy.return %172 : tensor<1x34x3584xbf16>
    } : (tensor<1x34x3584xbf16>, tensor<3584x3584xbf16>) -> tensor<1x34x3584xbf16>
    %124 = stablehlo.add %16, %123 : tensor<1x34x3584xbf16>
    %125 = sdy.sharding_constraint %124 <@mesh, [{}, {}, {}]> : tensor<1x34x3584xbf16>
    %126 = sdy.sharding_constraint %arg8 <@mesh, [{}]> : tensor<3584xbf16>
    %127 = stablehlo.convert %125 : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xf32>
    %128 = stablehlo.multiply %127, %127 : tensor<1x34x3584xf32>
    %cst_13 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %129 = stablehlo.reduce(%128 init: %cst_13) applies stablehlo.add across dimensions = [2] : (tensor<1x34x3584xf32>, tensor<f32>) -> tensor<1x34xf32>
    %130 = stablehlo.broadcast_in_dim %129, dims = [0, 1] : (tensor<1x34xf32>) -> tensor<1x34x1xf32>
    %cst_14 = stablehlo.constant dense<3.584000e+03> : tensor<f32>
    %131 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %132 = stablehlo.divide %130, %131 : tensor<1x34x1xf32>
    %cst_15 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %133 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %134 = stablehlo.add %132, %133 : tensor<1x34x1xf32>
    %135 = stablehlo.rsqrt %134 : tensor<1x34x1xf32>
    %136 = stablehlo.broadcast_in_dim %135, dims = [0, 1, 2] : (tensor<1x34x1xf32>) -> tensor<1x34x3584xf32>
    %137 = stablehlo.multiply %127, %136 : tensor<1x34x3584xf32>
    %138 = stablehlo.convert %137 : (tensor<1x34x3584xf32>) -> tensor<1x34x3584xbf16>
    %139 = stablehlo.broadcast_in_dim %126, dims = [2] : (tensor<3584xbf16>) -> tensor<1x1x3584xbf16>
    %140 = stablehlo.broadcast_in_dim %139, dims = [0, 1, 2] : (tensor<1x1x3584xbf16>) -> tensor<1x34x3584xbf16>
    %141 = stablehlo.multiply %138, %140 : tensor<1x34x3584xbf16>
    %142 = sdy.sharding_constraint %141 <@mesh, [{}, {}, {}]> : tensor<1x34x3584xbf16>
    %143 = sdy.manual_computation(%142, %arg5) in_shardings=[<@mesh, [{}, {}, {}]>, <@mesh, [{}, {"mp"}]>] out_shardings=[<@mesh, [{}, {}, {}]>] manual_axes={"mp"} (%arg16: tensor<1x34x3584xbf16>, %arg17: tensor<3584x2368xbf16>) {
      %168 = stablehlo.dot_general %arg16, %arg17, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x2368xbf16>) -> tensor<1x34x2368xbf16>
      %169 = stablehlo.broadcast_in_dim %168, dims = [1, 2, 3] : (tensor<1x34x2368xbf16>) -> tensor<1x1x34x2368xbf16>
      %170 = "stablehlo.all_gather"(%169) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x2368xbf16>) -> tensor<8x1x34x2368xbf16>
      %171 = stablehlo.transpose %170, dims = [1, 2, 0, 3] : (tensor<8x1x34x2368xbf16>) -> tensor<1x34x8x2368xbf16>
      %172 = stablehlo.reshape %171 : (tensor<1x34x8x2368xbf16>) -> tensor<1x34x18944xbf16>
      sdy.return %172 : tensor<1x34x18944xbf16>
    } : (tensor<1x34x3584xbf16>, tensor<3584x18944xbf16>) -> tensor<1x34x18944xbf16>
    %144 = sdy.manual_computation(%142, %arg12) in_shardings=[<@mesh, [{}, {}, {}]>, <@mesh, [{}, {"mp"}]>] out_shardings=[<@mesh, [{}, {}, {}]>] manual_axes={"mp"} (%arg16: tensor<1x34x3584xbf16>, %arg17: tensor<3584x2368xbf16>) {
      %168 = stablehlo.dot_general %arg16, %arg17, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x2368xbf16>) -> tensor<1x34x2368xbf16>
      %169 = stablehlo.broadcast_in_dim %168, dims = [1, 2, 3] : (tensor<1x34x2368xbf16>) -> tensor<1x1x34x2368xbf16>
      %170 = "stablehlo.all_gather"(%169) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x2368xbf16>) -> tensor<8x1x34x2368xbf16>
      %171 = stablehlo.transpose %170, dims = [1, 2, 0, 3] : (tensor<8x1x34x2368xbf16>) -> tensor<1x34x8x2368xbf16>
      %172 = stablehlo.reshape %171 : (tensor<1x34x8x2368xbf16>) -> tensor<1x34x18944xbf16>
      sdy.return %172 : tensor<1x34x18944xbf16>
    } : (tensor<1x34x3584xbf16>, tensor<3584x18944xbf16>) -> tensor<1x34x18944xbf16>
    %145 = call @shardcheck_1(%143) : (tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16>
    %146 = stablehlo.multiply %145, %144 : tensor<1x34x18944xbf16>
    %147 = sdy.manual_computation(%146, %arg4) in_shardings=[<@mesh, [{}, {}, {}]>, <@mesh, [{}, {"mp"}]>] out_shardings=[<@mesh, [{}, {}, {}]>] manual_axes={"mp"} (%arg16: tensor<1x34x18944xbf16>, %arg17: tensor<18944x448xbf16>) {
      %168 = stablehlo.dot_general %arg16, %arg17, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x18944xbf16>, tensor<18944x448xbf16>) -> tensor<1x34x448xbf16>
      %169 = stablehlo.broadcast_in_dim %168, dims = [1, 2, 3] : (tensor<1x34x448xbf16>) -> tensor<1x1x34x448xbf16>
      %170 = "stablehlo.all_gather"(%169) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x448xbf16>) -> tensor<8x1x34x448xbf16>
      %171 = stablehlo.transpose %170, dims = [1, 2, 0, 3] : (tensor<8x1x34x448xbf16>) -> tensor<1x34x8x448xbf16>
      %172 = stablehlo.reshape %171 : (tensor<1x34x8x448xbf16>) -> tensor<1x34x3584xbf16>
      sdy.return %172 : tensor<1x34x3584xbf16>
    } : (tensor<1x34x18944xbf16>, tensor<18944x3584xbf16>) -> tensor<1x34x3584xbf16>
    %148 = stablehlo.add %124, %147 : tensor<1x34x3584xbf16>
    %149 = sdy.sharding_constraint %148 <@mesh, [{}, {}, {}]> : tensor<1x34x3584xbf16>
    %150 = sdy.sharding_constraint %arg1 <@mesh, [{}]> : tensor<3584xbf16>
    %151 = stablehlo.convert %149 : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xf32>
    %152 = stablehlo.multiply %151, %151 : tensor<1x34x3584xf32>
    %cst_16 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %153 = stablehlo.reduce(%152 init: %cst_16) applies stablehlo.add across dimensions = [2] : (tensor<1x34x3584xf32>, tensor<f32>) -> tensor<1x34xf32>
    %154 = stablehlo.broadcast_in_dim %153, dims = [0, 1] : (tensor<1x34xf32>) -> tensor<1x34x1xf32>
    %cst_17 = stablehlo.constant dense<3.584000e+03> : tensor<f32>
    %155 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %156 = stablehlo.divide %154, %155 : tensor<1x34x1xf32>
    %cst_18 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %157 = stablehlo.broadcast_in_dim %cst_18, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %158 = stablehlo.add %156, %157 : tensor<1x34x1xf32>
    %159 = stablehlo.rsqrt %158 : tensor<1x34x1xf32>
    %160 = stablehlo.broadcast_in_dim %159, dims = [0, 1, 2] : (tensor<1x34x1xf32>) -> tensor<1x34x3584xf32>
    %161 = stablehlo.multiply %151, %160 : tensor<1x34x3584xf32>
    %162 = stablehlo.convert %161 : (tensor<1x34x3584xf32>) -> tensor<1x34x3584xbf16>
    %163 = stablehlo.broadcast_in_dim %150, dims = [2] : (tensor<3584xbf16>) -> tensor<1x1x3584xbf16>
    %164 = stablehlo.broadcast_in_dim %163, dims = [0, 1, 2] : (tensor<1x1x3584xbf16>) -> tensor<1x34x3584xbf16>
    %165 = stablehlo.multiply %162, %164 : tensor<1x34x3584xbf16>
    %166 = sdy.sharding_constraint %165 <@mesh, [{}, {}, {}]> : tensor<1x34x3584xbf16>
    %167 = sdy.manual_computation(%166, %arg2) in_shardings=[<@mesh, [{}, {}, {}]>, <@mesh, [{}, {"mp"}]>] out_shardings=[<@mesh, [{}, {}, {}]>] manual_axes={"mp"} (%arg16: tensor<1x34x3584xbf16>, %arg17: tensor<3584x19008xbf16>) {
      %168 = stablehlo.dot_general %arg16, %arg17, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x19008xbf16>) -> tensor<1x34x19008xbf16>
      %169 = stablehlo.broadcast_in_dim %168, dims = [1, 2, 3] : (tensor<1x34x19008xbf16>) -> tensor<1x1x34x19008xbf16>
      %170 = "stablehlo.all_gather"(%169) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x19008xbf16>) -> tensor<8x1x34x19008xbf16>
      %171 = stablehlo.transpose %170, dims = [1, 2, 0, 3] : (tensor<8x1x34x19008xbf16>) -> tensor<1x34x8x19008xbf16>
      %172 = stablehlo.reshape %171 : (tensor<1x34x8x19008xbf16>) -> tensor<1x34x152064xbf16>
      sdy.return %172 : tensor<1x34x152064xbf16>
    } : (tensor<1x34x3584xbf16>, tensor<3584x152064xbf16>) -> tensor<1x34x152064xbf16>
    return %167 : tensor<1x34x152064xbf16>
  }
  func.func private @shardcheck_0(%arg0: tensor<34x1x34xi1>, %arg1: tensor<1x4x34x7x34xf32>, %arg2: tensor<f32>) -> tensor<1x4x34x7x34xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [2, 3, 4] : (tensor<34x1x34xi1>) -> tensor<1x4x34x7x34xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<1x4x34x7x34xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<1x4x34x7x34xi1>, tensor<1x4x34x7x34xf32>
    return %3 : tensor<1x4x34x7x34xf32>
  }
  func.func private @shardcheck_1(%arg0: tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16> {
    %0 = stablehlo.negate %arg0 : tensor<1x34x18944xbf16>
    %1 = stablehlo.exponential %0 : tensor<1x34x18944xbf16>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<bf16>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<1x34x18944xbf16>
    %3 = stablehlo.add %2, %1 : tensor<1x34x18944xbf16>
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<bf16>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<bf16>) -> tensor<1x34x18944xbf16>
    %5 = stablehlo.divide %4, %3 : tensor<1x34x18944xbf16>
    %6 = stablehlo.multiply %arg0, %5 : tensor<1x34x18944xbf16>
    return %6 : tensor<1x34x18944xbf16>
  }
}
// fact: device order 0,1,2,...
// fact: compiler options []
