/**
 * The training rows' losses on the cpu backend, which takes minutes over them. After changing such a row, take its new
 * ones from build/references, where `npm run bench -- --filter training --references-only` writes them.
 */
export const RECORDED_REFERENCES = {
  'training/convnet, batch 128': [2.3181564807891846, 2.136143922805786, 1.6846957206726074],
  'training/LSTM, batch 64': [2.3061180114746094, 2.291137218475342, 2.27620792388916],
  'training/convnet with dropout, batch 128': [2.282512664794922, 1.4069867134094238, 0.8281627893447876],
  'training/GPT, 16x256 tokens, dropout': [6.800756931304932, 5.665348529815674, 4.866927623748779],
};
