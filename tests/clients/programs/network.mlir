// A hidden layer applied five times, then an output layer, so that the kernels' counts differ.
func.func @main(%x: tensor<64x128xf32>, %hidden: tensor<128x128xf32>, %output: tensor<128x32xf32>)
    -> tensor<64x32xf32> {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %state = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %x) -> tensor<64x128xf32> {
    %empty = tensor.empty() : tensor<64x128xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<64x128xf32>) -> tensor<64x128xf32>
    %sums = linalg.matmul ins(%h, %hidden : tensor<64x128xf32>, tensor<128x128xf32>)
        outs(%zeros : tensor<64x128xf32>) -> tensor<64x128xf32>
    %next = math.tanh %sums : tensor<64x128xf32>
    scf.yield %next : tensor<64x128xf32>
  }
  %empty = tensor.empty() : tensor<64x32xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<64x32xf32>) -> tensor<64x32xf32>
  %scores = linalg.matmul ins(%state, %output : tensor<64x128xf32>, tensor<128x32xf32>)
      outs(%zeros : tensor<64x32xf32>) -> tensor<64x32xf32>
  %odds = linalg.softmax dimension(1) ins(%scores : tensor<64x32xf32>)
      outs(%empty : tensor<64x32xf32>) -> tensor<64x32xf32>
  return %odds : tensor<64x32xf32>
}
