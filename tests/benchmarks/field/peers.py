"""Puts a peer's Python package behind as much of /v1/completions as `tandem bench serve` uses.

The peer gets all the clients' prompts in one call, and its tokens are only counted. So it pays
nothing for streaming or detokenizing, which tandem does.
"""

import argparse
import ctypes
import http.server
import json
import math
import threading

import numpy as np


class OpenVino:
    def __init__(self, options):
        import openvino
        import openvino_genai

        self.openvino, self.genai = openvino, openvino_genai
        scheduler = openvino_genai.SchedulerConfig()
        scheduler.max_num_batched_tokens = options.batch
        # A cache that has to grow is copied. Its blocks hold 32 positions.
        scheduler.num_kv_blocks = options.clients * (math.ceil(options.context / 32) + 1)
        settings = {"INFERENCE_NUM_THREADS": options.threads}
        self.pipeline = openvino_genai.ContinuousBatchingPipeline(
            options.model, scheduler, "CPU", settings
        )

    def generate(self, prompts, count):
        config = self.genai.GenerationConfig(max_new_tokens=count, ignore_eos=True)
        inputs = [self.openvino.Tensor(np.array([prompt], np.int64)) for prompt in prompts]
        results = self.pipeline.generate(inputs, [config] * len(inputs))
        return [result.m_generation_ids[0] for result in results]


class LlamaCpp:
    def __init__(self, options):
        import llama_cpp

        self.api = api = llama_cpp
        api.llama_backend_init()
        model = api.llama_model_load_from_file(
            options.model.encode(), api.llama_model_default_params()
        )
        settings = api.llama_context_default_params()
        settings.n_threads = settings.n_threads_batch = options.threads
        settings.n_seq_max = options.clients
        settings.n_ctx = settings.n_batch = options.clients * math.ceil(options.context / 256) * 256
        settings.n_ubatch = options.batch
        settings.flash_attn_type = int(options.flash_attention)
        self.context = api.llama_init_from_model(model, settings)
        self.batch = api.llama_batch_init(settings.n_batch, 0, 1)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def step(self, rows):
        """Takes rows of (token, position, sequence, is_last), and returns each next token."""
        batch = self.batch
        batch.n_tokens = len(rows)
        for i, row in enumerate(rows):
            batch.token[i], batch.pos[i], batch.seq_id[i][0], batch.logits[i] = row
            batch.n_seq_id[i] = 1
        assert self.api.llama_decode(self.context, batch) == 0
        logits = (
            self.api.llama_get_logits_ith(self.context, i) for i, r in enumerate(rows) if r[3]
        )
        return [int(np.ctypeslib.as_array(row, (self.vocabulary,)).argmax()) for row in logits]

    def generate(self, prompts, count):
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), False)
        rows = [
            (token, position, sequence, position + 1 == len(prompt))
            for sequence, prompt in enumerate(prompts)
            for position, token in enumerate(prompt)
        ]
        steps = [self.step(rows)]
        for done in range(count - 1):
            rows = [(token, len(prompts[s]) + done, s, True) for s, token in enumerate(steps[-1])]
            steps.append(self.step(rows))
        return list(zip(*steps, strict=True))


PEERS = {"openvino": OpenVino, "llama.cpp": LlamaCpp}


def serve(options):
    peer = PEERS[options.peer](options)
    requests = []

    def answer_all():
        answers = peer.generate([one["prompt"] for one in requests], requests[0]["max_tokens"])
        for request, answer in zip(requests, answers, strict=True):
            request["usage"] = {"completion_tokens": len(answer)}
        requests.clear()

    everyone = threading.Barrier(options.clients, answer_all)

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self, text):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self):
            self.reply(json.dumps({"data": [{"id": options.peer}]}))

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request)
            everyone.wait()
            self.reply(f"data: {json.dumps({'choices': [{}], 'usage': request['usage']})}\n\n")

    class Listener(http.server.ThreadingHTTPServer):
        request_queue_size = options.clients

    Listener(("127.0.0.1", options.port), Handler).serve_forever()


def quantize(options):
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{options.type}")
    files = options.model.encode(), options.output.encode()
    assert llama_cpp.llama_model_quantize(*files, ctypes.byref(settings)) == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="peer", required=True)
    for name in PEERS:
        command = commands.add_parser(name)
        command.set_defaults(run=serve)
        command.add_argument("model")
        for flag in ["--port", "--threads", "--clients", "--context", "--batch"]:
            command.add_argument(flag, type=int, required=True)
    commands.choices["llama.cpp"].add_argument("--flash-attention", action="store_true")
    command = commands.add_parser("quantize", help="run llama.cpp's quantiser")
    command.set_defaults(run=quantize)
    for name in ["model", "type", "output"]:
        command.add_argument(name)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
