/** Where the tests of the current ONNX release are kept. */
export const ONNX_RELEASE = '1.24.0';
export const ONNX_NODE_TESTS = `build/onnx-${ONNX_RELEASE}/node`;
/** The other two compute the expected values, so they are pinned too. */
export const ONNX_PACKAGES = [`onnx==${ONNX_RELEASE}`, 'numpy==2.4.6', 'ml_dtypes==0.7.0'];
