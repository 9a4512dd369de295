const LONGEST_MESSAGE = 400;

const figure = value => value.toLocaleString('en', {maximumSignificantDigits: 3});

export const formatMs = ms => ms >= 1000 ? `${figure(ms / 1000)} s` : ms >= 1 ? `${figure(ms)} ms` : `${figure(ms * 1000)} µs`;
export const formatBytes = bytes => bytes >= 2 ** 30 - 1024 ? `${figure(bytes / 2 ** 30)} GiB` :
  bytes >= 2 ** 20 ? `${figure(bytes / 2 ** 20)} MiB` : `${figure(bytes / 2 ** 10)} KiB`;
export const formatRate = figure;
export const formatRatio = ratio => `${ratio.toLocaleString('en', {maximumSignificantDigits: ratio < 10 ? 2 : 3})}×`;
export const shortened = text => text.length > LONGEST_MESSAGE ? `${text.slice(0, LONGEST_MESSAGE)}…` : text;
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;
