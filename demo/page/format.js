const figure = value => value.toLocaleString('en', {maximumSignificantDigits: 3});

export const formatMs = ms => ms >= 1000 ? `${figure(ms / 1000)} s` : ms >= 1 ? `${figure(ms)} ms` : `${figure(ms * 1000)} µs`;
export const formatBytes = bytes => bytes >= 2 ** 30 - 1024 ? `${figure(bytes / 2 ** 30)} GiB` : `${figure(bytes / 2 ** 20)} MiB`;
export const formatRatio = ratio => `${ratio.toLocaleString('en', {maximumSignificantDigits: ratio < 10 ? 2 : 3})}×`;
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;
