/** node test/demo/main.js: uses the benchmark page in headless Chromium, and the benchmark's command. The specs share one build. */
import './race_specs.js';
import './page_specs.js';
import './own_model_specs.js';
import './live_specs.js';
import './text_specs.js';
import './self_test_specs.js';
import './bench_specs.js';
import './cold_row_specs.js';
import './onnx_bench_specs.js';
