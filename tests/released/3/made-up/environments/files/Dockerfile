FROM python:3.12-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install -r requirements.txt
COPY tools tools
RUN tools/greet >/etc/greeting
ENV MODE=serve
EXPOSE 8000
CMD ["tools/greet"]
