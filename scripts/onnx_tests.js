/** Where the tests of the current ONNX release are kept. */
export const ONNX_RELEASE = '1.24.0';
export const ONNX_NODE_TESTS = `build/onnx-${ONNX_RELEASE}/node`;
