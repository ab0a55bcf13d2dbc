// Run a file in onnxruntime-web's WebAssembly build: web.cjs MODEL INPUTS OUTPUTS.
// It reads input-N, writes output-N, and prints the shapes of the outputs.
const fs = require("node:fs");
const ort = require("onnxruntime-web");

const ARRAYS = { float32: Float32Array, uint8: Uint8Array };

async function main(model, inputs, outputs) {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(fs.readFileSync(model), {
    executionProviders: ["wasm"],
  });
  const feeds = inputs.map(({ name, type, dims }, index) => {
    const bytes = new Uint8Array(fs.readFileSync(`input-${index}`));
    return [name, new ort.Tensor(type, new ARRAYS[type](bytes.buffer), dims)];
  });
  const results = await session.run(Object.fromEntries(feeds));
  outputs.forEach((name, index) => fs.writeFileSync(`output-${index}`, results[name].data));
  console.log(JSON.stringify(outputs.map((name) => results[name].dims)));
}

const [model, inputs, outputs] = process.argv.slice(2);
main(model, JSON.parse(inputs), JSON.parse(outputs)).then(
  () => process.exit(0),
  (error) => {
    console.error(error.message);
    process.exit(1);
  },
);
