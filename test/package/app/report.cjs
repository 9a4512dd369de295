/** Prints the findings, and which files of tfjs-core Node has loaded. */
const {basename} = require('node:path');

module.exports = findings => console.log(JSON.stringify(
    {...findings, cores: Object.keys(require.cache).filter(path => /@tensorflow.tfjs-core/.test(path)).map(path => basename(path))}));
