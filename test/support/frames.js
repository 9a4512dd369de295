export * from '../../bench/frames.js';
