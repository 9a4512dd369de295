/** The entry of bench.cjs, in the folder that `npm run bench -- --write` makes. */
import {join} from 'node:path';
import {runCommand} from './command_line.js';
import {readOptions} from './options.js';
import {race} from './race.js';

runCommand(() => race(__dirname, join(__dirname, 'references'), readOptions({isInCheckout: false})));
