// RUN: shardcheck opt %s -split-input-file -verify-diagnostics -stablehlo-legalize-to-vhlo | FileCheck %s

// A verifier's error.
sdy.mesh @mesh = <["x"=2]>
// expected-error @+1 {{unknown axis name: "z"}}
func.func @unknown_axis(%a: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"z"}]>}) {
  return
}

// -----

// A parser's error, with a note.
func.func @redefined() {
  // expected-note @below {{previously defined here}}
  %a = stablehlo.constant dense<1> : tensor<i32>
  %a = stablehlo.constant dense<2> : tensor<i32>
  // expected-error-re @above {{redefinition of {{[A-Z]+}} value}}
  return
}

// -----

// A pass's error.
func.func @not_stablehlo(%a: tensor<2xf32>) -> tensor<2xf32> {
  %b = stablehlo.custom_call @f(%a) {layout = affine_map<(d) -> (d)>} : (tensor<2xf32>) -> tensor<2xf32> // expected-error {{failed to legalize}}
  return %b : tensor<2xf32>
}

// -----

// The parts that failed print nothing, and the others still run.
// CHECK-NOT: {{@unknown_axis|@redefined|@not_stablehlo}}
// CHECK:     vhlo.func_v1 @fine
func.func @fine() {
  return
}
