/** Each engine's answer, with its speed. What a model writes is only ever text. */
import {OURS_KEY} from '../text_names.js';
import {element} from './dom.js';
import {counted, formatBytes, formatMs, formatRate, formatRatio, shortened} from './format.js';

export const TEXT_ENGINES = [{key: OURS_KEY, label: 'This engine'}, {key: 'onnxruntime', label: 'onnxruntime-web'}];

const STAGE_WORDS = {
  waiting: 'Waiting', starting: 'Starting…', preparing: 'Preparing the model…', warming: 'Warming up…',
  skipped: 'Not asked, as it needs the same files.',
};
const DROPPED = 'Neither engine could answer. In case a download was damaged, asking again fetches the files anew.';

/** The first token also pays for the prompt, so the rate is of those after it. */
function rateOf({tokenCount, laterTokensMs, usedGpu}) {
  return tokenCount > 1 && laterTokensMs > 0 && usedGpu !== false ? (tokenCount - 1) / laterTokensMs * 1000 : undefined;
}

function stateOf({stage, loadedBytes, totalBytes, tokenCount, firstTokenMs, failure, usedGpu}) {
  if (stage === 'failed') return `✗ ${shortened(failure)}`;
  if (stage === 'fetching') return `Fetching the model: ${formatBytes(loadedBytes)} of ${formatBytes(totalBytes)}`;
  if (tokenCount === undefined) return STAGE_WORDS[stage] ?? 'Stopped';
  const remark = stage === 'stopped' ? ' Stopped.' : usedGpu === false ? ' It did not use the GPU.' : '';
  return `${counted(tokenCount, 'token')}, the first after ${formatMs(firstTokenMs)}.${remark}`;
}

function answerView({key, label}) {
  const [rate, state, text] = [element('b'), element('p'), element('p', {className: 'written'})];
  const speed = element('p', {className: 'rate'}, rate, ' tokens a second');
  const progress = element('progress', {ariaLabel: `Progress of ${label}`});
  const node = element('article', {className: `card answer ${key}`, ariaLabel: label},
      element('div', {className: 'heading'}, element('h3', {}, label), speed), state, progress, text);
  const draw = answer => {
    speed.hidden = rateOf(answer) === undefined;
    rate.textContent = speed.hidden ? '' : formatRate(rateOf(answer));
    Object.assign(state, {textContent: stateOf(answer), className: `state ${answer.stage === 'failed' ? 'error' : 'about'}`});
    const share = {fetching: answer.loadedBytes / answer.totalBytes, warming: answer.warmUpShare}[answer.stage];
    Object.assign(progress, {hidden: share === undefined, value: share || 0});
    text.textContent = answer.text;
  };
  return {node, draw};
}

/** Gives `draw(key, answer)`. */
export function answerViews(container) {
  const views = new Map(TEXT_ENGINES.map(engine => [engine.key, answerView(engine)]));
  container.replaceChildren(...[...views.values()].map(({node}) => node));
  return (key, answer) => views.get(key).draw(answer);
}

export function comparison({custom, onnxruntime}) {
  if (onnxruntime.isDropped) return DROPPED;
  if (custom.stage !== 'finished' || onnxruntime.stage !== 'finished') return 'There is no comparison without both answers.';
  const ratio = rateOf(custom) / rateOf(onnxruntime);
  const speed = Number.isNaN(ratio) ? '' : `This engine wrote at ${formatRatio(ratio)} onnxruntime-web’s speed. `;
  const parting = custom.tokens.findIndex((token, i) => token !== onnxruntime.tokens[i]);
  return speed + (parting < 0 ? 'Both chose the same tokens.' : `The answers part at token ${parting + 1}, so compare them by eye.`);
}
