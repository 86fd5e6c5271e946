// node netron_open.mjs NETRON_FOLDER MODEL opens a model with Netron's own loader and prints what it found, as JSON.
// Netron's page is left out, since it asks the network for consent and updates before it shows anything.
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';

const [folder, file] = process.argv.slice(2);
const load = (name) => import(pathToFileURL(`${folder}/${name}.js`));
const host = {
  identifier: file,
  stream: new (await load('base')).BinaryStream(new Uint8Array(readFileSync(file))),
  require: load,
  asset: async (name) => readFileSync(`${folder}/${name}`, 'utf-8'),
  error: (error) => { throw error; },
};
const model = await new (await load('view')).ModelFactoryService(host).open(host);
console.log(JSON.stringify({ format: model.format, operators: model.modules[0].nodes.map((node) => node.type.name) }));
