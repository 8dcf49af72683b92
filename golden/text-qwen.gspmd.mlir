// A shardcheck golden. format = 3, jax = 0.10.2, config = "../shardcheck.toml"
module attributes {mhlo.num_partitions = 8 : i32, mhlo.num_replicas = 1 : i32, shardcheck.mesh = "mp=8"} {
  func.func public @main(%arg0: tensor<152064x3584xbf16> {mhlo.sharding = "{devices=[8,1]<=[8]}"}, %arg1: tensor<3584xbf16> {mhlo.sharding = "{replicated}"}, %arg2: tensor<3584x152064xbf16> {mhlo.sharding = "{devices=[1,8]<=[8]}"}, %arg3: tensor<3584xbf16> {mhlo.sharding = "{replicated}"}, %arg4: tensor<18944x3584xbf16> {mhlo.sharding = "{devices=[1,8]<=[8]}"}, %arg5: tensor<3584x18944xbf16> {mhlo.sharding = "{devices=[1,8]<=[8]}"}, %arg6: tensor<512xbf16> {mhlo.sharding = "{devices=[8]<=[8]}"}, %arg7: tensor<3584x512xbf16> {mhlo.sharding = "{devices=[1,8]<=[8]}"}, %arg8: tensor<3584xbf16> {mhlo.sharding = "{replicated}"}, %arg9: tensor<3584x3584xbf16> {mhlo.sharding = "{devices=[1,8]<=[8]}"}, %arg10: tensor<3584xbf16> {mhlo.sharding = "{devices=[8]<=[8]}"}, %arg11: tensor<3584x3584xbf16> {mhlo.sharding = "{devices=[1,8]<=[8]}"}, %arg12: tensor<3584x18944xbf16> {mhlo.sharding = "{devices=[1,8]<=[8]}"}, %arg13: tensor<512xbf16> {mhlo.sharding = "{devices=[8]<=[8]}"}, %arg14: tensor<3584x512xbf16> {mhlo.sharding = "{devices=[1,8]<=[8]}"}, %arg15: tensor<1x34xi32> {mhlo.sharding = "{replicated}"}) -> (tensor<1x34x152064xbf16> {jax.result_info = "result", mhlo.sharding = "{replicated}"}) {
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
    %15 = stablehlo.custom_call @Sharding(%14) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %16 = stablehlo.custom_call @Sharding(%15) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %17 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<34xi32>) -> tensor<34x1xi32>
    %18 = stablehlo.convert %17 : (tensor<34x1xi32>) -> tensor<34x1xf32>
    %19 = stablehlo.broadcast_in_dim %cst, dims = [1] : (tensor<64xf32>) -> tensor<1x64xf32>
    %20 = stablehlo.broadcast_in_dim %18, dims = [0, 1] : (tensor<34x1xf32>) -> tensor<34x64xf32>
    %21 = stablehlo.broadcast_in_dim %19, dims = [0, 1] : (tensor<1x64xf32>) -> tensor<34x64xf32>
    %22 = stablehlo.multiply %20, %21 : tensor<34x64xf32>
    %23 = stablehlo.cosine %22 : tensor<34x64xf32>
    %24 = stablehlo.sine %22 : tensor<34x64xf32>
    %25 = stablehlo.custom_call @Sharding(%16) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %26 = stablehlo.custom_call @Sharding(%arg3) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<3584xbf16>) -> tensor<3584xbf16>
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
    %42 = stablehlo.custom_call @Sharding(%41) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %43 = stablehlo.custom_call @Sharding(%42) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %44 = stablehlo.custom_call @SPMDFullToShardShape(%43) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %45 = stablehlo.custom_call @Sharding(%arg11) {backend_config = "", mhlo.sharding = "{devices=[1,8]<=[8]}"} : (tensor<3584x3584xbf16>) -> tensor<3584x3584xbf16>
    %46 = stablehlo.custom_call @SPMDFullToShardShape(%45) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<3584x3584xbf16>) -> tensor<3584x448xbf16>
    %47 = stablehlo.custom_call @Sharding(%arg10) {backend_config = "", mhlo.sharding = "{devices=[8]<=[8]}"} : (tensor<3584xbf16>) -> tensor<3584xbf16>
    %48 = stablehlo.custom_call @SPMDFullToShardShape(%47) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<3584xbf16>) -> tensor<448xbf16>
    %49 = call @shardcheck_0(%44, %46, %48) : (tensor<1x34x3584xbf16>, tensor<3584x448xbf16>, tensor<448xbf16>) -> tensor<1x34x3584xbf16>
    %50 = stablehlo.custom_call @Sharding(%49) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %51 = stablehlo.custom_call @SPMDShardToFullShape(%50) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %52 = stablehlo.reshape %51 : (tensor<1x34x3584xbf16>) -> tensor<1x34x28x128xbf16>
    %53 = stablehlo.broadcast_in_dim %23, dims = [0, 2] : (tensor<34x64xf32>) -> tensor<34x1x64xf32>
    %54 = stablehlo.convert %53 : (tensor<34x1x64xf32>) -> tensor<34x1x64xbf16>
    %55 = stablehlo.broadcast_in_dim %24, dims = [0, 2] : (tensor<34x64xf32>) -> tensor<34x1x64xf32>
    %56 = stablehlo.convert %55 : (tensor<34x1x64xf32>) -> tensor<34x1x64xbf16>
    %57 = stablehlo.slice %52 [0:1, 0:34, 0:28, 0:64] : (tensor<1x34x28x128xbf16>) -> tensor<1x34x28x64xbf16>
    %58 = stablehlo.slice %52 [0:1, 0:34, 0:28, 64:128] : (tensor<1x34x28x128xbf16>) -> tensor<1x34x28x64xbf16>
    %59 = stablehlo.broadcast_in_dim %54, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %60 = stablehlo.broadcast_in_dim %59, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x28x64xbf16>
    %61 = stablehlo.multiply %57, %60 : tensor<1x34x28x64xbf16>
    %62 = stablehlo.broadcast_in_dim %56, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %63 = stablehlo.broadcast_in_dim %62, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x28x64xbf16>
    %64 = stablehlo.multiply %58, %63 : tensor<1x34x28x64xbf16>
    %65 = stablehlo.subtract %61, %64 : tensor<1x34x28x64xbf16>
    %66 = stablehlo.broadcast_in_dim %54, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %67 = stablehlo.broadcast_in_dim %66, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x28x64xbf16>
    %68 = stablehlo.multiply %58, %67 : tensor<1x34x28x64xbf16>
    %69 = stablehlo.broadcast_in_dim %56, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %70 = stablehlo.broadcast_in_dim %69, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x28x64xbf16>
    %71 = stablehlo.multiply %57, %70 : tensor<1x34x28x64xbf16>
    %72 = stablehlo.add %68, %71 : tensor<1x34x28x64xbf16>
    %73 = stablehlo.concatenate %65, %72, dim = 3 : (tensor<1x34x28x64xbf16>, tensor<1x34x28x64xbf16>) -> tensor<1x34x28x128xbf16>
    %74 = stablehlo.custom_call @Sharding(%42) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %75 = stablehlo.custom_call @SPMDFullToShardShape(%74) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %76 = stablehlo.custom_call @Sharding(%arg7) {backend_config = "", mhlo.sharding = "{devices=[1,8]<=[8]}"} : (tensor<3584x512xbf16>) -> tensor<3584x512xbf16>
    %77 = stablehlo.custom_call @SPMDFullToShardShape(%76) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<3584x512xbf16>) -> tensor<3584x64xbf16>
    %78 = stablehlo.custom_call @Sharding(%arg6) {backend_config = "", mhlo.sharding = "{devices=[8]<=[8]}"} : (tensor<512xbf16>) -> tensor<512xbf16>
    %79 = stablehlo.custom_call @SPMDFullToShardShape(%78) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<512xbf16>) -> tensor<64xbf16>
    %80 = call @shardcheck_1(%75, %77, %79) : (tensor<1x34x3584xbf16>, tensor<3584x64xbf16>, tensor<64xbf16>) -> tensor<1x34x512xbf16>
    %81 = stablehlo.custom_call @Sharding(%80) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x512xbf16>) -> tensor<1x34x512xbf16>
    %82 = stablehlo.custom_call @SPMDShardToFullShape(%81) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x512xbf16>) -> tensor<1x34x512xbf16>
    %83 = stablehlo.reshape %82 : (tensor<1x34x512xbf16>) -> tensor<1x34x4x128xbf16>
    %84 = stablehlo.broadcast_in_dim %23, dims = [0, 2] : (tensor<34x64xf32>) -> tensor<34x1x64xf32>
    %85 = stablehlo.convert %84 : (tensor<34x1x64xf32>) -> tensor<34x1x64xbf16>
    %86 = stablehlo.broadcast_in_dim %24, dims = [0, 2] : (tensor<34x64xf32>) -> tensor<34x1x64xf32>
    %87 = stablehlo.convert %86 : (tensor<34x1x64xf32>) -> tensor<34x1x64xbf16>
    %88 = stablehlo.slice %83 [0:1, 0:34, 0:4, 0:64] : (tensor<1x34x4x128xbf16>) -> tensor<1x34x4x64xbf16>
    %89 = stablehlo.slice %83 [0:1, 0:34, 0:4, 64:128] : (tensor<1x34x4x128xbf16>) -> tensor<1x34x4x64xbf16>
    %90 = stablehlo.broadcast_in_dim %85, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %91 = stablehlo.broadcast_in_dim %90, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x4x64xbf16>
    %92 = stablehlo.multiply %88, %91 : tensor<1x34x4x64xbf16>
    %93 = stablehlo.broadcast_in_dim %87, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %94 = stablehlo.broadcast_in_dim %93, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x4x64xbf16>
    %95 = stablehlo.multiply %89, %94 : tensor<1x34x4x64xbf16>
    %96 = stablehlo.subtract %92, %95 : tensor<1x34x4x64xbf16>
    %97 = stablehlo.broadcast_in_dim %85, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %98 = stablehlo.broadcast_in_dim %97, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x4x64xbf16>
    %99 = stablehlo.multiply %89, %98 : tensor<1x34x4x64xbf16>
    %100 = stablehlo.broadcast_in_dim %87, dims = [1, 2, 3] : (tensor<34x1x64xbf16>) -> tensor<1x34x1x64xbf16>
    %101 = stablehlo.broadcast_in_dim %100, dims = [0, 1, 2, 3] : (tensor<1x34x1x64xbf16>) -> tensor<1x34x4x64xbf16>
    %102 = stablehlo.multiply %88, %101 : tensor<1x34x4x64xbf16>
    %103 = stablehlo.add %99, %102 : tensor<1x34x4x64xbf16>
    %104 = stablehlo.concatenate %96, %103, dim = 3 : (tensor<1x34x4x64xbf16>, tensor<1x34x4x64xbf16>) -> tensor<1x34x4x128xbf16>
    %105 = stablehlo.custom_call @Sharding(%42) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %106 = stablehlo.custom_call @SPMDFullToShardShape(%105) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %107 = stablehlo.custom_call @Sharding(%arg14) {backend_config = "", mhlo.sharding = "{devices=[1,8]<=[8]}"} : (tensor<3584x512xbf16>) -> tensor<3584x512xbf16>
    %108 = stablehlo.custom_call @SPMDFullToShardShape(%107) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<3584x512xbf16>) -> tensor<3584x64xbf16>
    %109 = stablehlo.custom_call @Sharding(%arg13) {backend_config = "", mhlo.sharding = "{devices=[8]<=[8]}"} : (tensor<512xbf16>) -> tensor<512xbf16>
    %110 = stablehlo.custom_call @SPMDFullToShardShape(%109) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<512xbf16>) -> tensor<64xbf16>
    %111 = call @shardcheck_2(%106, %108, %110) : (tensor<1x34x3584xbf16>, tensor<3584x64xbf16>, tensor<64xbf16>) -> tensor<1x34x512xbf16>
    %112 = stablehlo.custom_call @Sharding(%111) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x512xbf16>) -> tensor<1x34x512xbf16>
    %113 = stablehlo.custom_call @SPMDShardToFullShape(%112) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x512xbf16>) -> tensor<1x34x512xbf16>
    %114 = stablehlo.reshape %113 : (tensor<1x34x512xbf16>) -> tensor<1x34x4x128xbf16>
    %115 = stablehlo.custom_call @Sharding(%104) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x4x128xbf16>) -> tensor<1x34x4x128xbf16>
    %116 = stablehlo.custom_call @Sharding(%114) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x4x128xbf16>) -> tensor<1x34x4x128xbf16>
    %117 = stablehlo.reshape %73 : (tensor<1x34x28x128xbf16>) -> tensor<1x34x4x7x128xbf16>
    %118 = stablehlo.dot_general %117, %115, batching_dims = [0, 2] x [0, 2], contracting_dims = [4] x [3], precision = [DEFAULT, DEFAULT] : (tensor<1x34x4x7x128xbf16>, tensor<1x34x4x128xbf16>) -> tensor<1x4x34x7x34xbf16>
    %119 = stablehlo.convert %118 : (tensor<1x4x34x7x34xbf16>) -> tensor<1x4x34x7x34xf32>
    %cst_7 = stablehlo.constant dense<0.0883883461> : tensor<f32>
    %120 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<1x4x34x7x34xf32>
    %121 = stablehlo.multiply %119, %120 : tensor<1x4x34x7x34xf32>
    %122 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<34xi32>) -> tensor<34x1x1xi32>
    %123 = stablehlo.iota dim = 0 : tensor<34xi32>
    %c_8 = stablehlo.constant dense<0> : tensor<i32>
    %124 = stablehlo.broadcast_in_dim %c_8, dims = [] : (tensor<i32>) -> tensor<34xi32>
    %125 = stablehlo.add %124, %123 : tensor<34xi32>
    %126 = stablehlo.broadcast_in_dim %125, dims = [2] : (tensor<34xi32>) -> tensor<1x1x34xi32>
    %127 = stablehlo.broadcast_in_dim %122, dims = [0, 1, 2] : (tensor<34x1x1xi32>) -> tensor<34x1x34xi32>
    %128 = stablehlo.broadcast_in_dim %126, dims = [0, 1, 2] : (tensor<1x1x34xi32>) -> tensor<34x1x34xi32>
    %129 = stablehlo.subtract %127, %128 : tensor<34x1x34xi32>
    %c_9 = stablehlo.constant dense<0> : tensor<i32>
    %130 = stablehlo.broadcast_in_dim %c_9, dims = [] : (tensor<i32>) -> tensor<34x1x34xi32>
    %131 = stablehlo.compare GE, %129, %130, SIGNED : (tensor<34x1x34xi32>, tensor<34x1x34xi32>) -> tensor<34x1x34xi1>
    %cst_10 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %132 = call @shardcheck_3(%131, %121, %cst_10) : (tensor<34x1x34xi1>, tensor<1x4x34x7x34xf32>, tensor<f32>) -> tensor<1x4x34x7x34xf32>
    %cst_11 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %133 = stablehlo.reduce(%132 init: %cst_11) applies stablehlo.maximum across dimensions = [4] : (tensor<1x4x34x7x34xf32>, tensor<f32>) -> tensor<1x4x34x7xf32>
    %134 = stablehlo.broadcast_in_dim %133, dims = [0, 1, 2, 3] : (tensor<1x4x34x7xf32>) -> tensor<1x4x34x7x1xf32>
    %135 = stablehlo.broadcast_in_dim %134, dims = [0, 1, 2, 3, 4] : (tensor<1x4x34x7x1xf32>) -> tensor<1x4x34x7x34xf32>
    %136 = stablehlo.subtract %132, %135 : tensor<1x4x34x7x34xf32>
    %137 = stablehlo.exponential %136 : tensor<1x4x34x7x34xf32>
    %cst_12 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %138 = stablehlo.reduce(%137 init: %cst_12) applies stablehlo.add across dimensions = [4] : (tensor<1x4x34x7x34xf32>, tensor<f32>) -> tensor<1x4x34x7xf32>
    %139 = stablehlo.broadcast_in_dim %138, dims = [0, 1, 2, 3] : (tensor<1x4x34x7xf32>) -> tensor<1x4x34x7x1xf32>
    %140 = stablehlo.broadcast_in_dim %139, dims = [0, 1, 2, 3, 4] : (tensor<1x4x34x7x1xf32>) -> tensor<1x4x34x7x34xf32>
    %141 = stablehlo.divide %137, %140 : tensor<1x4x34x7x34xf32>
    %142 = stablehlo.convert %141 : (tensor<1x4x34x7x34xf32>) -> tensor<1x4x34x7x34xbf16>
    %143 = stablehlo.dot_general %116, %142, batching_dims = [0, 2] x [0, 1], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x34x4x128xbf16>, tensor<1x4x34x7x34xbf16>) -> tensor<1x4x128x34x7xbf16>
    %144 = stablehlo.transpose %143, dims = [0, 3, 1, 4, 2] : (tensor<1x4x128x34x7xbf16>) -> tensor<1x34x4x7x128xbf16>
    %145 = stablehlo.reshape %144 : (tensor<1x34x4x7x128xbf16>) -> tensor<1x34x3584xbf16>
    %146 = stablehlo.custom_call @Sharding(%145) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %147 = stablehlo.custom_call @Sharding(%146) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %148 = stablehlo.custom_call @SPMDFullToShardShape(%147) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %149 = stablehlo.custom_call @Sharding(%arg9) {backend_config = "", mhlo.sharding = "{devices=[1,8]<=[8]}"} : (tensor<3584x3584xbf16>) -> tensor<3584x3584xbf16>
    %150 = stablehlo.custom_call @SPMDFullToShardShape(%149) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<3584x3584xbf16>) -> tensor<3584x448xbf16>
    %151 = call @shardcheck_4(%148, %150) : (tensor<1x34x3584xbf16>, tensor<3584x448xbf16>) -> tensor<1x34x3584xbf16>
    %152 = stablehlo.custom_call @Sharding(%151) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %153 = stablehlo.custom_call @SPMDShardToFullShape(%152) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %154 = stablehlo.add %16, %153 : tensor<1x34x3584xbf16>
    %155 = stablehlo.custom_call @Sharding(%154) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %156 = stablehlo.custom_call @Sharding(%arg8) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<3584xbf16>) -> tensor<3584xbf16>
    %157 = stablehlo.convert %155 : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xf32>
    %158 = stablehlo.multiply %157, %157 : tensor<1x34x3584xf32>
    %cst_13 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %159 = stablehlo.reduce(%158 init: %cst_13) applies stablehlo.add across dimensions = [2] : (tensor<1x34x3584xf32>, tensor<f32>) -> tensor<1x34xf32>
    %160 = stablehlo.broadcast_in_dim %159, dims = [0, 1] : (tensor<1x34xf32>) -> tensor<1x34x1xf32>
    %cst_14 = stablehlo.constant dense<3.584000e+03> : tensor<f32>
    %161 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %162 = stablehlo.divide %160, %161 : tensor<1x34x1xf32>
    %cst_15 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %163 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %164 = stablehlo.add %162, %163 : tensor<1x34x1xf32>
    %165 = stablehlo.rsqrt %164 : tensor<1x34x1xf32>
    %166 = stablehlo.broadcast_in_dim %165, dims = [0, 1, 2] : (tensor<1x34x1xf32>) -> tensor<1x34x3584xf32>
    %167 = stablehlo.multiply %157, %166 : tensor<1x34x3584xf32>
    %168 = stablehlo.convert %167 : (tensor<1x34x3584xf32>) -> tensor<1x34x3584xbf16>
    %169 = stablehlo.broadcast_in_dim %156, dims = [2] : (tensor<3584xbf16>) -> tensor<1x1x3584xbf16>
    %170 = stablehlo.broadcast_in_dim %169, dims = [0, 1, 2] : (tensor<1x1x3584xbf16>) -> tensor<1x34x3584xbf16>
    %171 = stablehlo.multiply %168, %170 : tensor<1x34x3584xbf16>
    %172 = stablehlo.custom_call @Sharding(%171) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %173 = stablehlo.custom_call @Sharding(%172) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %174 = stablehlo.custom_call @SPMDFullToShardShape(%173) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %175 = stablehlo.custom_call @Sharding(%arg5) {backend_config = "", mhlo.sharding = "{devices=[1,8]<=[8]}"} : (tensor<3584x18944xbf16>) -> tensor<3584x18944xbf16>
    %176 = stablehlo.custom_call @SPMDFullToShardShape(%175) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<3584x18944xbf16>) -> tensor<3584x2368xbf16>
    %177 = call @shardcheck_5(%174, %176) : (tensor<1x34x3584xbf16>, tensor<3584x2368xbf16>) -> tensor<1x34x18944xbf16>
    %178 = stablehlo.custom_call @Sharding(%177) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16>
    %179 = stablehlo.custom_call @SPMDShardToFullShape(%178) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16>
    %180 = stablehlo.custom_call @Sharding(%172) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %181 = stablehlo.custom_call @SPMDFullToShardShape(%180) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %182 = stablehlo.custom_call @Sharding(%arg12) {backend_config = "", mhlo.sharding = "{devices=[1,8]<=[8]}"} : (tensor<3584x18944xbf16>) -> tensor<3584x18944xbf16>
    %183 = stablehlo.custom_call @SPMDFullToShardShape(%182) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<3584x18944xbf16>) -> tensor<3584x2368xbf16>
    %184 = call @shardcheck_6(%181, %183) : (tensor<1x34x3584xbf16>, tensor<3584x2368xbf16>) -> tensor<1x34x18944xbf16>
    %185 = stablehlo.custom_call @Sharding(%184) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16>
    %186 = stablehlo.custom_call @SPMDShardToFullShape(%185) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16>
    %187 = call @shardcheck_7(%179) : (tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16>
    %188 = stablehlo.multiply %187, %186 : tensor<1x34x18944xbf16>
    %189 = stablehlo.custom_call @Sharding(%188) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16>
    %190 = stablehlo.custom_call @SPMDFullToShardShape(%189) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16>
    %191 = stablehlo.custom_call @Sharding(%arg4) {backend_config = "", mhlo.sharding = "{devices=[1,8]<=[8]}"} : (tensor<18944x3584xbf16>) -> tensor<18944x3584xbf16>
    %192 = stablehlo.custom_call @SPMDFullToShardShape(%191) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<18944x3584xbf16>) -> tensor<18944x448xbf16>
    %193 = call @shardcheck_8(%190, %192) : (tensor<1x34x18944xbf16>, tensor<18944x448xbf16>) -> tensor<1x34x3584xbf16>
    %194 = stablehlo.custom_call @Sharding(%193) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %195 = stablehlo.custom_call @SPMDShardToFullShape(%194) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %196 = stablehlo.add %154, %195 : tensor<1x34x3584xbf16>
    %197 = stablehlo.custom_call @Sharding(%196) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %198 = stablehlo.custom_call @Sharding(%arg1) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<3584xbf16>) -> tensor<3584xbf16>
    %199 = stablehlo.convert %197 : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xf32>
    %200 = stablehlo.multiply %199, %199 : tensor<1x34x3584xf32>
    %cst_16 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %201 = stablehlo.reduce(%200 init: %cst_16) applies stablehlo.add across dimensions = [2] : (tensor<1x34x3584xf32>, tensor<f32>) -> tensor<1x34xf32>
    %202 = stablehlo.broadcast_in_dim %201, dims = [0, 1] : (tensor<1x34xf32>) -> tensor<1x34x1xf32>
    %cst_17 = stablehlo.constant dense<3.584000e+03> : tensor<f32>
    %203 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %204 = stablehlo.divide %202, %203 : tensor<1x34x1xf32>
    %cst_18 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %205 = stablehlo.broadcast_in_dim %cst_18, dims = [] : (tensor<f32>) -> tensor<1x34x1xf32>
    %206 = stablehlo.add %204, %205 : tensor<1x34x1xf32>
    %207 = stablehlo.rsqrt %206 : tensor<1x34x1xf32>
    %208 = stablehlo.broadcast_in_dim %207, dims = [0, 1, 2] : (tensor<1x34x1xf32>) -> tensor<1x34x3584xf32>
    %209 = stablehlo.multiply %199, %208 : tensor<1x34x3584xf32>
    %210 = stablehlo.convert %209 : (tensor<1x34x3584xf32>) -> tensor<1x34x3584xbf16>
    %211 = stablehlo.broadcast_in_dim %198, dims = [2] : (tensor<3584xbf16>) -> tensor<1x1x3584xbf16>
    %212 = stablehlo.broadcast_in_dim %211, dims = [0, 1, 2] : (tensor<1x1x3584xbf16>) -> tensor<1x34x3584xbf16>
    %213 = stablehlo.multiply %210, %212 : tensor<1x34x3584xbf16>
    %214 = stablehlo.custom_call @Sharding(%213) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %215 = stablehlo.custom_call @Sharding(%214) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %216 = stablehlo.custom_call @SPMDFullToShardShape(%215) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x3584xbf16>) -> tensor<1x34x3584xbf16>
    %217 = stablehlo.custom_call @Sharding(%arg2) {backend_config = "", mhlo.sharding = "{devices=[1,8]<=[8]}"} : (tensor<3584x152064xbf16>) -> tensor<3584x152064xbf16>
    %218 = stablehlo.custom_call @SPMDFullToShardShape(%217) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<3584x152064xbf16>) -> tensor<3584x19008xbf16>
    %219 = call @shardcheck_9(%216, %218) : (tensor<1x34x3584xbf16>, tensor<3584x19008xbf16>) -> tensor<1x34x152064xbf16>
    %220 = stablehlo.custom_call @Sharding(%219) {backend_config = "", mhlo.sharding = "{manual}"} : (tensor<1x34x152064xbf16>) -> tensor<1x34x152064xbf16>
    %221 = stablehlo.custom_call @SPMDShardToFullShape(%220) {backend_config = "", mhlo.sharding = "{replicated}"} : (tensor<1x34x152064xbf16>) -> tensor<1x34x152064xbf16>
    return %221 : tensor<1x34x152064xbf16>
  }
  func.func private @shardcheck_0(%arg0: tensor<1x34x3584xbf16>, %arg1: tensor<3584x448xbf16>, %arg2: tensor<448xbf16>) -> (tensor<1x34x3584xbf16> {jax.result_info = "[None, None, None]"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x448xbf16>) -> tensor<1x34x448xbf16>
    %1 = stablehlo.broadcast_in_dim %arg2, dims = [2] : (tensor<448xbf16>) -> tensor<1x1x448xbf16>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x1x448xbf16>) -> tensor<1x34x448xbf16>
    %3 = stablehlo.add %0, %2 : tensor<1x34x448xbf16>
    %4 = stablehlo.broadcast_in_dim %3, dims = [1, 2, 3] : (tensor<1x34x448xbf16>) -> tensor<1x1x34x448xbf16>
    %5 = "stablehlo.all_gather"(%4) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x448xbf16>) -> tensor<8x1x34x448xbf16>
    %6 = stablehlo.transpose %5, dims = [1, 2, 0, 3] : (tensor<8x1x34x448xbf16>) -> tensor<1x34x8x448xbf16>
    %7 = stablehlo.reshape %6 : (tensor<1x34x8x448xbf16>) -> tensor<1x34x3584xbf16>
    return %7 : tensor<1x34x3584xbf16>
  }
  func.func private @shardcheck_1(%arg0: tensor<1x34x3584xbf16>, %arg1: tensor<3584x64xbf16>, %arg2: tensor<64xbf16>) -> (tensor<1x34x512xbf16> {jax.result_info = "[None, None, None]"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x64xbf16>) -> tensor<1x34x64xbf16>
    %1 = stablehlo.broadcast_in_dim %arg2, dims = [2] : (tensor<64xbf16>) -> tensor<1x1x64xbf16>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x1x64xbf16>) -> tensor<1x34x64xbf16>
    %3 = stablehlo.add %0, %2 : tensor<1x34x64xbf16>
    %4 = stablehlo.broadcast_in_dim %3, dims = [1, 2, 3] : (tensor<1x34x64xbf16>) -> tensor<1x1x34x64xbf16>
    %5 = "stablehlo.all_gather"(%4) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x64xbf16>) -> tensor<8x1x34x64xbf16>
    %6 = stablehlo.transpose %5, dims = [1, 2, 0, 3] : (tensor<8x1x34x64xbf16>) -> tensor<1x34x8x64xbf16>
    %7 = stablehlo.reshape %6 : (tensor<1x34x8x64xbf16>) -> tensor<1x34x512xbf16>
    return %7 : tensor<1x34x512xbf16>
  }
  func.func private @shardcheck_2(%arg0: tensor<1x34x3584xbf16>, %arg1: tensor<3584x64xbf16>, %arg2: tensor<64xbf16>) -> (tensor<1x34x512xbf16> {jax.result_info = "[None, None, None]"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x64xbf16>) -> tensor<1x34x64xbf16>
    %1 = stablehlo.broadcast_in_dim %arg2, dims = [2] : (tensor<64xbf16>) -> tensor<1x1x64xbf16>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x1x64xbf16>) -> tensor<1x34x64xbf16>
    %3 = stablehlo.add %0, %2 : tensor<1x34x64xbf16>
    %4 = stablehlo.broadcast_in_dim %3, dims = [1, 2, 3] : (tensor<1x34x64xbf16>) -> tensor<1x1x34x64xbf16>
    %5 = "stablehlo.all_gather"(%4) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x64xbf16>) -> tensor<8x1x34x64xbf16>
    %6 = stablehlo.transpose %5, dims = [1, 2, 0, 3] : (tensor<8x1x34x64xbf16>) -> tensor<1x34x8x64xbf16>
    %7 = stablehlo.reshape %6 : (tensor<1x34x8x64xbf16>) -> tensor<1x34x512xbf16>
    return %7 : tensor<1x34x512xbf16>
  }
  func.func private @shardcheck_3(%arg0: tensor<34x1x34xi1>, %arg1: tensor<1x4x34x7x34xf32>, %arg2: tensor<f32>) -> tensor<1x4x34x7x34xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [2, 3, 4] : (tensor<34x1x34xi1>) -> tensor<1x4x34x7x34xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<1x4x34x7x34xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<1x4x34x7x34xi1>, tensor<1x4x34x7x34xf32>
    return %3 : tensor<1x4x34x7x34xf32>
  }
  func.func private @shardcheck_4(%arg0: tensor<1x34x3584xbf16>, %arg1: tensor<3584x448xbf16>) -> (tensor<1x34x3584xbf16> {jax.result_info = "[None, None, None]"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x448xbf16>) -> tensor<1x34x448xbf16>
    %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3] : (tensor<1x34x448xbf16>) -> tensor<1x1x34x448xbf16>
    %2 = "stablehlo.all_gather"(%1) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x448xbf16>) -> tensor<8x1x34x448xbf16>
    %3 = stablehlo.transpose %2, dims = [1, 2, 0, 3] : (tensor<8x1x34x448xbf16>) -> tensor<1x34x8x448xbf16>
    %4 = stablehlo.reshape %3 : (tensor<1x34x8x448xbf16>) -> tensor<1x34x3584xbf16>
    return %4 : tensor<1x34x3584xbf16>
  }
  func.func private @shardcheck_5(%arg0: tensor<1x34x3584xbf16>, %arg1: tensor<3584x2368xbf16>) -> (tensor<1x34x18944xbf16> {jax.result_info = "[None, None, None]"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x2368xbf16>) -> tensor<1x34x2368xbf16>
    %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3] : (tensor<1x34x2368xbf16>) -> tensor<1x1x34x2368xbf16>
    %2 = "stablehlo.all_gather"(%1) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x2368xbf16>) -> tensor<8x1x34x2368xbf16>
    %3 = stablehlo.transpose %2, dims = [1, 2, 0, 3] : (tensor<8x1x34x2368xbf16>) -> tensor<1x34x8x2368xbf16>
    %4 = stablehlo.reshape %3 : (tensor<1x34x8x2368xbf16>) -> tensor<1x34x18944xbf16>
    return %4 : tensor<1x34x18944xbf16>
  }
  func.func private @shardcheck_6(%arg0: tensor<1x34x3584xbf16>, %arg1: tensor<3584x2368xbf16>) -> (tensor<1x34x18944xbf16> {jax.result_info = "[None, None, None]"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x2368xbf16>) -> tensor<1x34x2368xbf16>
    %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3] : (tensor<1x34x2368xbf16>) -> tensor<1x1x34x2368xbf16>
    %2 = "stablehlo.all_gather"(%1) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x2368xbf16>) -> tensor<8x1x34x2368xbf16>
    %3 = stablehlo.transpose %2, dims = [1, 2, 0, 3] : (tensor<8x1x34x2368xbf16>) -> tensor<1x34x8x2368xbf16>
    %4 = stablehlo.reshape %3 : (tensor<1x34x8x2368xbf16>) -> tensor<1x34x18944xbf16>
    return %4 : tensor<1x34x18944xbf16>
  }
  func.func private @shardcheck_7(%arg0: tensor<1x34x18944xbf16>) -> tensor<1x34x18944xbf16> {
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
  func.func private @shardcheck_8(%arg0: tensor<1x34x18944xbf16>, %arg1: tensor<18944x448xbf16>) -> (tensor<1x34x3584xbf16> {jax.result_info = "[None, None, None]"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x18944xbf16>, tensor<18944x448xbf16>) -> tensor<1x34x448xbf16>
    %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3] : (tensor<1x34x448xbf16>) -> tensor<1x1x34x448xbf16>
    %2 = "stablehlo.all_gather"(%1) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x448xbf16>) -> tensor<8x1x34x448xbf16>
    %3 = stablehlo.transpose %2, dims = [1, 2, 0, 3] : (tensor<8x1x34x448xbf16>) -> tensor<1x34x8x448xbf16>
    %4 = stablehlo.reshape %3 : (tensor<1x34x8x448xbf16>) -> tensor<1x34x3584xbf16>
    return %4 : tensor<1x34x3584xbf16>
  }
  func.func private @shardcheck_9(%arg0: tensor<1x34x3584xbf16>, %arg1: tensor<3584x19008xbf16>) -> (tensor<1x34x152064xbf16> {jax.result_info = "[None, None, None]"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x34x3584xbf16>, tensor<3584x19008xbf16>) -> tensor<1x34x19008xbf16>
    %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3] : (tensor<1x34x19008xbf16>) -> tensor<1x1x34x19008xbf16>
    %2 = "stablehlo.all_gather"(%1) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>, use_global_device_ids}> : (tensor<1x1x34x19008xbf16>) -> tensor<8x1x34x19008xbf16>
    %3 = stablehlo.transpose %2, dims = [1, 2, 0, 3] : (tensor<8x1x34x19008xbf16>) -> tensor<1x34x8x19008xbf16>
    %4 = stablehlo.reshape %3 : (tensor<1x34x8x19008xbf16>) -> tensor<1x34x152064xbf16>
    return %4 : tensor<1x34x152064xbf16>
  }
}
// fact: device order 0,1,2,...
// fact: compiler options []
