// Spends about 600 ms of CPU time in hotLoop under outerCall, called back from native code.
function hotLoop(value) {
  for (let i = 0; i < 1e6; i++) value = (value * 5 + i) | 0;
  return value;
}

function outerCall() {
  let value = 1;
  while (process.cpuUsage().user < 600e3) value = hotLoop(value);
  return value;
}

setTimeout(outerCall, 0);
