/** The entry of bench.cjs, in the folder that `npm run bench:onnx -- --write` makes. */
import {runCommand} from '../driver/command_line.js';
import {readOptions} from './options.js';
import {race} from './race.js';

runCommand(() => race(__dirname, readOptions({isInCheckout: false})));
