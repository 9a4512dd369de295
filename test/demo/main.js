/** node test/demo/main.js: uses the benchmark page in headless Chromium. The specs share one build and one browser. */
import './race_specs.js';
import './own_model_specs.js';
import './live_specs.js';
