export * from '../../examples/libraries/picture.js';
