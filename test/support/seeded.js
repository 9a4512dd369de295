export * from '../../bench/seeded.js';
