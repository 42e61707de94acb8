# One image for every `pleat` command. BASE needs Python 3.11+ with venv.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
WORKDIR /source
RUN python3 -m venv /opt/pleat
COPY . .
RUN /opt/pleat/bin/pip install --no-cache-dir --constraint constraints.txt ".[vertex]"

FROM ${BASE}
COPY --from=build /opt/pleat /opt/pleat
ENV PATH=/opt/pleat/bin:/usr/local/bin:/usr/bin:/bin
RUN install -d -o 10001 -g 10001 /data
USER 10001:10001
# SQLite's file goes here, unless database_url says otherwise.
WORKDIR /data
EXPOSE 50051 50052 8000 9464 9465
ENTRYPOINT ["pleat"]
CMD ["serve"]
